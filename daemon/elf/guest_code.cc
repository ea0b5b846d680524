#include "daemon/elf/guest_code.h"

#include <algorithm>
#include <bit>

#include "daemon/elf/unwind.h"

namespace transom::elf {
namespace {

using frontend::AddressRange;

class HintFinder {
 public:
  HintFinder(const ElfFile& file, frontend::GuestCode& code) : file_(file), code_(code) {}

  void run() {
    add_pointer(file_.entry());
    for (const int64_t tag : {DT_INIT, DT_FINI}) add_pointer(file_.dynamic(tag).value_or(0));
    for (const char* name : {".plt", ".plt.got", ".plt.sec"}) add_stubs(name);
    for (const AddressRange& range : unwind_ranges(file_)) add_function(range);
    add_symbols();
    add_relocations(file_.dynamic_table(DT_RELA, DT_RELASZ));
    add_relocations(file_.dynamic_table(DT_JMPREL, DT_PLTRELSZ));
    add_packed_relocations();
    // Fixed addresses need no relocation, so any word may be one. Init arrays are found either way.
    if (!code_.position_independent) add_data_words();
    sort_hints(code_);
  }

 private:
  [[nodiscard]] bool is_code(uint64_t address, uint64_t size = 1) const {
    return elf::is_code(code_, address, size);
  }

  void add_pointer(uint64_t address) {
    if (address != 0 && is_code(address)) code_.code_pointers.push_back(address);
  }

  void add_pointer_stored_at(uint64_t address) { add_pointer(read<uint64_t>(file_.at(address))); }

  void add_likely_pointer(uint64_t address, uint64_t value) {
    if (address % sizeof value == 0 && value != 0 && is_code(value))
      code_.likely_pointers.push_back({address, value});
  }

  void add_function(AddressRange range) {
    if (range.begin < range.end && is_code(range.begin, range.end - range.begin))
      code_.functions.push_back(range);
  }

  // The unwind table has one entry for a whole PLT, but each stub is a function.
  void add_stubs(const char* section_name) {
    const auto section = file_.find_section(section_name);
    if (!section || !is_code(section->sh_addr, section->sh_size)) return;
    const uint64_t stub_size = section->sh_entsize == 8 ? 8 : 16;
    for (uint64_t offset = 0; offset + stub_size <= section->sh_size; offset += stub_size) {
      add_function({section->sh_addr + offset, section->sh_addr + offset + stub_size});
    }
  }

  void add_symbols() {
    for (const ElfFile::SymbolTable& table : file_.symbol_tables()) {
      for_each<Elf64_Sym>(table.symbols, [&](const Elf64_Sym& symbol) {
        if (!is_function(symbol)) return;
        add_pointer(symbol.st_value);
        if (symbol.st_shndx != SHN_UNDEF) add_function({symbol.st_value, symbol.st_value + symbol.st_size});
      });
    }
  }

  void add_relocations(Bytes table) {
    const bool lazy = (file_.dynamic(DT_FLAGS).value_or(0) & DF_BIND_NOW) == 0;
    const Bytes symbols = file_.at(file_.dynamic(DT_SYMTAB).value_or(0));
    const auto got = file_.find_section(".got");
    for_each<Elf64_Rela>(table, [&](const Elf64_Rela& relocation) {
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      if (type == R_X86_64_RELATIVE || type == R_X86_64_IRELATIVE) add_pointer(relocation.r_addend);
      // Until it is bound, a slot points back into its stub.
      if (type == R_X86_64_JUMP_SLOT && lazy) add_pointer_stored_at(relocation.r_offset);
      if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) {
        const auto symbol = read<Elf64_Sym>(slice(symbols, ELF64_R_SYM(relocation.r_info) * sizeof(Elf64_Sym)));
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF)
          add_likely_pointer(relocation.r_offset, symbol.st_value);
      }
      if (type == R_X86_64_RELATIVE && got && relocation.r_offset - got->sh_addr < got->sh_size)
        add_likely_pointer(relocation.r_offset, relocation.r_addend);
    });
  }

  // RELR: an even word is the address of a pointer; an odd one is a bitmap of the 63 words that come next.
  void add_packed_relocations() {
    uint64_t next = 0;
    uint64_t done = 0;
    for_each<uint64_t>(file_.dynamic_table(DT_RELR, DT_RELRSZ), [&](uint64_t word) {
      const bool bitmap = (word & 1) != 0;
      if (!bitmap) next = word;
      if (next < done) return;  // a real table ascends, which bounds the pointers by the size of the file
      for (uint64_t bits = bitmap ? word >> 1 : 1; bits != 0; bits &= bits - 1) {
        add_pointer_stored_at(next + (sizeof word * std::countr_zero(bits)));
      }
      done = next += sizeof word * (bitmap ? 63 : 1);
    });
  }

  void add_data_words() {
    if (code_.executable.empty()) return;
    const uint64_t begin = code_.executable.front().address;
    const uint64_t size = code_.executable.back().address + code_.executable.back().bytes.size() - begin;
    for (const Elf64_Phdr& segment : file_.loads()) {
      if (abi::Layout::holds_code(segment)) continue;
      for_each<uint64_t>(slice(file_.contents(segment), -segment.p_vaddr % 8), [&](uint64_t word) {
        if (word - begin < size) add_pointer(word);
      });
    }
  }

  const ElfFile& file_;
  frontend::GuestCode& code_;
};

}  // namespace

bool is_code(const frontend::GuestCode& code, uint64_t address, uint64_t size) {
  return std::ranges::any_of(code.executable, [&](const frontend::Segment& segment) {
    const uint64_t offset = address - segment.address;
    return offset < segment.bytes.size() && size <= segment.bytes.size() - offset;
  });
}

void sort_hints(frontend::GuestCode& code) {
  std::ranges::stable_sort(code.functions, {}, &AddressRange::begin);
  size_t kept = 0;
  for (const AddressRange& range : code.functions) {
    if (kept == 0 || range.begin >= code.functions[kept - 1].end) code.functions[kept++] = range;
  }
  code.functions.resize(kept);
  std::ranges::stable_sort(code.likely_pointers, {}, &frontend::Pointer::address);
  std::ranges::sort(code.code_pointers);
  code.code_pointers.erase(std::ranges::unique(code.code_pointers).begin(), code.code_pointers.end());
}

frontend::GuestCode guest_code(const ElfFile& file) {
  frontend::GuestCode code;
  code.position_independent = file.position_independent();
  for (const Elf64_Phdr& segment : file.loads()) {
    // Older linkers put read-only data in the code segment, so that is data too.
    code.data.push_back({segment.p_vaddr, file.contents(segment)});
    if (abi::Layout::holds_code(segment)) code.executable.push_back(code.data.back());
  }
  HintFinder(file, code).run();
  return code;
}

}  // namespace transom::elf
