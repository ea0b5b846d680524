#pragma once

#include <elf.h>

#include <string_view>

#include "loader/base/array.h"

namespace transom::code {

// The functions that an ELF file names. Call reset() when done.
class Symbols {
 public:
  // From .symtab, or else .dynsym. A damaged file has none.
  void read(int fd);
  void reset();

  // The function that holds this address of the file's own, or null.
  [[nodiscard]] const Elf64_Sym* find(uint64_t address) const;
  [[nodiscard]] std::string_view name_of(const Elf64_Sym& function) const { return &names_[function.st_name]; }

 private:
  Array<Elf64_Sym> functions_;  // ascending
  Array<char> names_;
};

}  // namespace transom::code
