#include "daemon/elf/guest_code.h"

#include <algorithm>
#include <bit>

#include "daemon/elf/unwind.h"

namespace transom::elf {
namespace {

using frontend::AddressRange;

class HintFinder {
 public:
  HintFinder(const ElfFile& file, frontend::GuestCode& code)
      : file_(file), records_(file.records()), word_size_(records_.size<Elf64_Addr>()), code_(code) {}

  void run() {
    add_pointer(file_.entry());
    for (const int64_t tag : {DT_INIT, DT_FINI}) add_pointer(file_.dynamic(tag).value_or(0));
    for (const char* name : {".plt", ".plt.got", ".plt.sec"}) add_stubs(name);
    for (const AddressRange& range : unwind_ranges(file_)) add_function(range);
    add_symbols();
    add_relocations(file_.is_32_bit() ? file_.dynamic_table(DT_REL, DT_RELSZ)
                                      : file_.dynamic_table(DT_RELA, DT_RELASZ));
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

  [[nodiscard]] uint64_t word_at(uint64_t address) const { return records_.at<Elf64_Addr>(file_.at(address)); }

  void add_pointer_stored_at(uint64_t address) { add_pointer(word_at(address)); }

  void add_likely_pointer(uint64_t address, uint64_t value) {
    if (address % word_size_ == 0 && value != 0 && is_code(value))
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
      records_.for_each<Elf64_Sym>(table.symbols, [&](const Elf64_Sym& symbol) {
        if (!is_function(symbol)) return;
        add_pointer(symbol.st_value);
        if (symbol.st_shndx != SHN_UNDEF) add_function({symbol.st_value, symbol.st_value + symbol.st_size});
      });
    }
  }

  // i386 keeps each addend in the place that it is for. Of the types that matter here, only one has another
  // number.
  template <typename Visit>
  void for_each_relocation(Bytes table, Visit visit) const {
    static_assert(R_386_RELATIVE == R_X86_64_RELATIVE && R_386_JMP_SLOT == R_X86_64_JUMP_SLOT &&
                  R_386_GLOB_DAT == R_X86_64_GLOB_DAT);
    if (!file_.is_32_bit()) return for_each<Elf64_Rela>(table, visit);
    for_each<Elf32_Rel>(table, [&](const Elf32_Rel& relocation) {
      uint32_t type = ELF32_R_TYPE(relocation.r_info);
      if (type > R_386_RELATIVE) type = type == R_386_IRELATIVE ? R_X86_64_IRELATIVE : R_X86_64_NONE;
      visit({relocation.r_offset, ELF64_R_INFO(ELF32_R_SYM(relocation.r_info), type),
             static_cast<int64_t>(word_at(relocation.r_offset))});
    });
  }

  void add_relocations(Bytes table) {
    const bool lazy = (file_.dynamic(DT_FLAGS).value_or(0) & DF_BIND_NOW) == 0;
    const Bytes symbols = file_.at(file_.dynamic(DT_SYMTAB).value_or(0));
    const auto got = file_.find_section(".got");
    for_each_relocation(table, [&](const Elf64_Rela& relocation) {
      const uint32_t type = ELF64_R_TYPE(relocation.r_info);
      if (type == R_X86_64_RELATIVE || type == R_X86_64_IRELATIVE) add_pointer(relocation.r_addend);
      // Until it is bound, a slot points back into its stub.
      if (type == R_X86_64_JUMP_SLOT && lazy) add_pointer_stored_at(relocation.r_offset);
      if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) {
        const auto symbol = records_.at<Elf64_Sym>(symbols, ELF64_R_SYM(relocation.r_info));
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF)
          add_likely_pointer(relocation.r_offset, symbol.st_value);
      }
      if (type == R_X86_64_RELATIVE && got && relocation.r_offset - got->sh_addr < got->sh_size)
        add_likely_pointer(relocation.r_offset, relocation.r_addend);
    });
  }

  // RELR: an even word is the address of a pointer; an odd one is a bitmap of the words that come next.
  void add_packed_relocations() {
    uint64_t next = 0;
    uint64_t done = 0;
    records_.for_each<Elf64_Addr>(file_.dynamic_table(DT_RELR, DT_RELRSZ), [&](uint64_t word) {
      const bool bitmap = (word & 1) != 0;
      if (!bitmap) next = word;
      if (next < done) return;  // a real table ascends, which bounds the pointers by the size of the file
      for (uint64_t bits = bitmap ? word >> 1 : 1; bits != 0; bits &= bits - 1) {
        add_pointer_stored_at(next + (word_size_ * std::countr_zero(bits)));
      }
      done = next += word_size_ * (bitmap ? (8 * word_size_) - 1 : 1);
    });
  }

  void add_data_words() {
    if (code_.executable.empty()) return;
    const uint64_t begin = code_.executable.front().address;
    const uint64_t size = code_.executable.back().address + code_.executable.back().bytes.size() - begin;
    for (const Elf64_Phdr& segment : file_.loads()) {
      if (abi::Layout::holds_code(segment)) continue;
      records_.for_each<Elf64_Addr>(slice(file_.contents(segment), -segment.p_vaddr % word_size_),
                                    [&](uint64_t word) {
                                      if (word - begin < size) add_pointer(word);
                                    });
    }
  }

  const ElfFile& file_;
  Records records_;
  uint64_t word_size_;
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
  if (file.is_32_bit()) {
    code.mode = abi::Mode::k32;
    code.global_offset_table = file.dynamic(DT_PLTGOT).value_or(0);
  }
  for (const Elf64_Phdr& segment : file.loads()) {
    // Older linkers put read-only data in the code segment, so that is data too.
    code.data.push_back({segment.p_vaddr, file.contents(segment)});
    if (abi::Layout::holds_code(segment)) code.executable.push_back(code.data.back());
  }
  HintFinder(file, code).run();
  return code;
}

}  // namespace transom::elf
