#include "loader/code/symbols.h"

#include "loader/abi/elf32.h"
#include "loader/base/bits.h"
#include "loader/base/syscall.h"

namespace transom::code {
namespace {

constexpr uint64_t kLargestTable = kGiB;

template <typename T>
bool read_table(int fd, uint64_t offset, uint64_t size, Array<T>& table, size_t record_size = sizeof(T)) {
  if (size > kLargestTable) return false;
  table.resize(size / record_size);
  size = table.size() * record_size;
  if (to_word(sys_retry(SYS_pread64, fd, table.begin(), size, offset)) != size) table.resize(0);
  return !table.empty();
}

template <typename T>
void read_records(int fd, bool is_32_bit, uint64_t offset, uint64_t size, Array<T>& table) {
  if (read_table(fd, offset, size, table, abi::record_size<T>(is_32_bit)) && is_32_bit)
    abi::widen_in_place(table.begin(), table.size());
}

}  // namespace

void Symbols::read(int fd) {
  Elf64_Ehdr header = {};
  sys_retry(SYS_pread64, fd, &header, sizeof header, 0);
  const bool is_32_bit = header.e_ident[EI_CLASS] == ELFCLASS32;
  if (is_32_bit) abi::widen_in_place(&header, 1);
  Array<Elf64_Shdr> sections;
  read_records(fd, is_32_bit, header.e_shoff, header.e_shnum * abi::record_size<Elf64_Shdr>(is_32_bit),
               sections);
  const Elf64_Shdr* table = std::ranges::find(sections, uint32_t{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections.end()) table = std::ranges::find(sections, uint32_t{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  if (table != sections.end() && table->sh_link < sections.size() &&
      read_table(fd, sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size, names_)) {
    names_.back() = '\0';
    read_records(fd, is_32_bit, table->sh_offset, table->sh_size, functions_);
  }
  sections.reset();
  functions_.erase_if([&](const Elf64_Sym& symbol) {
    return ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_size == 0 || symbol.st_name >= names_.size();
  });
  // A heap sort, which is the smallest.
  std::ranges::make_heap(functions_, {}, &Elf64_Sym::st_value);
  std::ranges::sort_heap(functions_, {}, &Elf64_Sym::st_value);
}

void Symbols::reset() {
  functions_.reset();
  names_.reset();
}

const Elf64_Sym* Symbols::find(uint64_t address) const {
  const Elf64_Sym* above = std::ranges::upper_bound(functions_, address, {}, &Elf64_Sym::st_value);
  return above != functions_.begin() && address - above[-1].st_value < above[-1].st_size ? above - 1 : nullptr;
}

}  // namespace transom::code
