// i386's ELF records as their 64-bit forms, in which the loader and the daemon handle both.
#pragma once

#include <elf.h>

#include <algorithm>

namespace transom::abi {

// The sizes of entries stay those of the file.
constexpr Elf64_Ehdr widen(const Elf32_Ehdr& h) {
  Elf64_Ehdr wide = {{},        h.e_type,   h.e_machine,   h.e_version, h.e_entry,     h.e_phoff, h.e_shoff,
                     h.e_flags, h.e_ehsize, h.e_phentsize, h.e_phnum,   h.e_shentsize, h.e_shnum, h.e_shstrndx};
  std::ranges::copy(h.e_ident, wide.e_ident);
  return wide;
}

constexpr Elf64_Phdr widen(const Elf32_Phdr& p) {
  return {p.p_type, p.p_flags, p.p_offset, p.p_vaddr, p.p_paddr, p.p_filesz, p.p_memsz, p.p_align};
}

constexpr Elf64_Shdr widen(const Elf32_Shdr& s) {
  return {s.sh_name, s.sh_type, s.sh_flags, s.sh_addr,      s.sh_offset,
          s.sh_size, s.sh_link, s.sh_info,  s.sh_addralign, s.sh_entsize};
}

constexpr Elf64_Sym widen(const Elf32_Sym& s) {
  return {s.st_name, s.st_info, s.st_other, s.st_shndx, s.st_value, s.st_size};
}

constexpr Elf64_Dyn widen(const Elf32_Dyn& d) { return {d.d_tag, {d.d_un.d_val}}; }

constexpr Elf64_Addr widen(Elf32_Addr address) { return address; }

// Narrow<Elf64_Sym> is Elf32_Sym.
Elf32_Ehdr narrow_form(Elf64_Ehdr);
Elf32_Phdr narrow_form(Elf64_Phdr);
Elf32_Shdr narrow_form(Elf64_Shdr);
Elf32_Sym narrow_form(Elf64_Sym);
Elf32_Dyn narrow_form(Elf64_Dyn);
Elf32_Addr narrow_form(Elf64_Addr);
template <typename Wide>
using Narrow = decltype(narrow_form(Wide{}));

// How much room a record takes in a file.
template <typename Wide>
constexpr size_t record_size(bool is_32_bit) {
  return is_32_bit ? sizeof(Narrow<Wide>) : sizeof(Wide);
}

// The first `count` places of `records` have been filled with as many narrow ones, side by side.
template <typename Wide>
void widen_in_place(Wide* records, size_t count) {
  while (count-- != 0) {
    Narrow<Wide> record;
    __builtin_memcpy(&record, reinterpret_cast<const char*>(records) + (count * sizeof record), sizeof record);
    records[count] = widen(record);
  }
}

}  // namespace transom::abi
