#include "daemon/elf/elf_file.h"

#include <algorithm>

namespace transom::elf {
namespace {

constexpr size_t kMaxLoads = 256;
constexpr size_t kMaxNameLength = 4096;
constexpr uint64_t kAddressLimit = uint64_t{1} << 47;
// With an image of up to 1 GiB below it, all of a module's code stays within reach of its translation.
constexpr uint64_t kMaxCodeSpan = uint64_t{1} << 30;

Records records_of(Bytes start) { return Records(start.size() > EI_CLASS && start[EI_CLASS] == ELFCLASS32); }

Elf64_Ehdr read_header(Bytes bytes) {
  if (!ElfFile::is_x86_module(bytes)) throw FormatError("not an x86-64 or i386 program or library");
  const auto header = records_of(bytes).at<Elf64_Ehdr>(bytes);
  if (header.e_phentsize != records_of(bytes).size<Elf64_Phdr>())
    throw FormatError("its program headers have the wrong size");
  return header;
}

Bytes program_headers(Bytes bytes, const Elf64_Ehdr& header) {
  return slice(bytes, header.e_phoff, size_t{header.e_phnum} * header.e_phentsize);
}

bool has_all_program_headers(Bytes bytes, const Elf64_Ehdr& header) {
  return program_headers(bytes, header).size() == size_t{header.e_phnum} * header.e_phentsize;
}

}  // namespace

std::string_view string_at(Bytes table, uint64_t offset) {
  const Bytes rest = slice(table, offset, kMaxNameLength);
  const std::string_view text(reinterpret_cast<const char*>(rest.data()), rest.size());
  return text.substr(0, text.find('\0'));
}

bool ElfFile::is_x86_module(Bytes start) {
  const auto header = records_of(start).at<Elf64_Ehdr>(start);
  const uint8_t width = header.e_ident[EI_CLASS];
  const bool is_x86 =
      header.e_machine == EM_386 ? width == ELFCLASS32 : header.e_machine == EM_X86_64 && width == ELFCLASS64;
  return std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_ident[EI_DATA] == ELFDATA2LSB &&
         is_x86 && (header.e_type == ET_EXEC || header.e_type == ET_DYN);
}

std::optional<uint64_t> ElfFile::loaded_size(Bytes start) {
  const Elf64_Ehdr header = read_header(start);
  if (!has_all_program_headers(start, header)) return std::nullopt;
  uint64_t end = header.e_phoff + program_headers(start, header).size();
  records_of(start).for_each<Elf64_Phdr>(program_headers(start, header), [&](const Elf64_Phdr& segment) {
    if (segment.p_type == PT_LOAD) end = std::max(end, segment.p_offset + segment.p_filesz);
  });
  return end;
}

ElfFile::ElfFile(Bytes bytes) : bytes_(bytes), header_(read_header(bytes)) {
  if (!has_all_program_headers(bytes, header_)) throw FormatError("it ends inside its program headers");
  uint64_t end = 0;
  records().for_each<Elf64_Phdr>(program_headers(bytes, header_), [&](const Elf64_Phdr& segment) {
    layout_.add(segment);
    if (segment.p_type != PT_LOAD || segment.p_filesz == 0) return;
    if (contents(segment).size() != segment.p_filesz) throw FormatError("it ends inside a segment");
    if (segment.p_vaddr >= kAddressLimit) throw FormatError("a segment lies outside the address space");
    if (segment.p_vaddr < end) throw FormatError("its segments overlap or are out of order");
    if (loads_.size() == kMaxLoads) throw FormatError("it has more than 256 segments");
    end = segment.p_vaddr + segment.p_filesz;
    const uint64_t origin = position_independent() ? 0 : layout_.first_page;
    if (abi::Layout::holds_code(segment) && end - origin > kMaxCodeSpan) {
      throw FormatError("its code spans more than 1 GiB");
    }
    loads_.push_back(segment);
  });
  if (loads_.empty()) throw FormatError("it has no segment to load");
  if (const auto segment = find_segment(PT_DYNAMIC)) dynamic_ = contents(*segment);
  size_t size = 0;
  while (records().at<Elf64_Dyn>(slice(dynamic_, size)).d_tag != DT_NULL) size += records().size<Elf64_Dyn>();
  dynamic_ = dynamic_.first(size);
}

std::optional<Elf64_Phdr> ElfFile::find_segment(uint32_t type) const {
  std::optional<Elf64_Phdr> found;
  records().for_each<Elf64_Phdr>(program_headers(bytes_, header_), [&](const Elf64_Phdr& segment) {
    if (segment.p_type == type) found = segment;
  });
  return found;
}

Elf64_Shdr ElfFile::section(uint64_t index) const {
  return records().at<Elf64_Shdr>(slice(bytes_, header_.e_shoff), index);
}

std::optional<Elf64_Shdr> ElfFile::find_section(std::string_view name) const {
  const Bytes names = contents(section(header_.e_shstrndx));
  for (unsigned index = 0; index < header_.e_shnum; ++index) {
    if (string_at(names, section(index).sh_name) == name) return section(index);
  }
  return std::nullopt;
}

Bytes ElfFile::contents(const Elf64_Phdr& segment) const {
  return slice(bytes_, segment.p_offset, segment.p_filesz);
}

Bytes ElfFile::contents(const Elf64_Shdr& section) const {
  return slice(bytes_, section.sh_offset, section.sh_size);
}

Bytes ElfFile::at(uint64_t address, uint64_t size) const {
  const auto above = std::ranges::upper_bound(loads_, address, {}, &Elf64_Phdr::p_vaddr);
  if (above == loads_.begin()) return {};
  return slice(contents(above[-1]), address - above[-1].p_vaddr, size);
}

std::optional<uint64_t> ElfFile::dynamic(int64_t tag) const {
  std::optional<uint64_t> found;
  records().for_each<Elf64_Dyn>(dynamic_, [&](const Elf64_Dyn& entry) {
    if (entry.d_tag == tag) found = entry.d_un.d_val;
  });
  return found;
}

Bytes ElfFile::dynamic_table(int64_t address_tag, int64_t size_tag) const {
  return at(dynamic(address_tag).value_or(0), dynamic(size_tag).value_or(0));
}

std::vector<std::string_view> ElfFile::dynamic_strings(int64_t tag) const {
  const Bytes names = dynamic_table(DT_STRTAB, DT_STRSZ);
  std::vector<std::string_view> strings;
  records().for_each<Elf64_Dyn>(dynamic_, [&](const Elf64_Dyn& entry) {
    if (entry.d_tag == tag) strings.push_back(string_at(names, entry.d_un.d_val));
  });
  return strings;
}

std::string_view ElfFile::interpreter() const {
  const auto segment = find_segment(PT_INTERP);
  return segment ? string_at(contents(*segment), 0) : std::string_view();
}

std::vector<ElfFile::SymbolTable> ElfFile::symbol_tables() const {
  std::vector<SymbolTable> tables;
  for (unsigned index = 0; index < header_.e_shnum && tables.size() < 2; ++index) {
    const Elf64_Shdr table = section(index);
    if (table.sh_type == SHT_SYMTAB || table.sh_type == SHT_DYNSYM) {
      tables.push_back({contents(table), contents(section(table.sh_link))});
    }
  }
  // Without section headers nothing states the size of the dynamic symbols, but linkers put their names next.
  const uint64_t symbols = dynamic(DT_SYMTAB).value_or(UINT64_MAX);
  const uint64_t names = dynamic(DT_STRTAB).value_or(0);
  if (tables.empty() && symbols < names) {
    tables.push_back({at(symbols, names - symbols), dynamic_table(DT_STRTAB, DT_STRSZ)});
  }
  return tables;
}

std::vector<Symbol> ElfFile::function_symbols() const {
  std::vector<Symbol> symbols;
  for (const SymbolTable& table : symbol_tables()) {
    records().for_each<Elf64_Sym>(table.symbols, [&](const Elf64_Sym& symbol) {
      if (!is_function(symbol) || symbol.st_shndx == SHN_UNDEF) return;
      const std::string_view name = string_at(table.names, symbol.st_name);
      if (!name.empty()) symbols.push_back({name, symbol.st_value, symbol.st_size});
    });
  }
  std::ranges::stable_sort(symbols, {}, &Symbol::address);
  return symbols;
}

}  // namespace transom::elf
