// Reads an x86-64 or i386 ELF file that nobody vouches for. Only the header and the segments must be sound: a
// damaged table of any other kind reads as empty or short.
#pragma once

#include <elf.h>

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "loader/abi/elf32.h"
#include "loader/abi/image.h"

namespace transom::elf {

using Bytes = std::span<const uint8_t>;

struct FormatError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// As much of the range as lies inside `bytes`.
inline Bytes slice(Bytes bytes, uint64_t offset, uint64_t size = UINT64_MAX) {
  return offset > bytes.size() ? Bytes() : bytes.subspan(offset, std::min(size, bytes.size() - offset));
}

// Zero if there are too few bytes. They need not be aligned.
template <typename T>
T read(Bytes bytes) {
  T value = {};
  if (bytes.size() >= sizeof value) std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

template <typename T, typename Visit>
void for_each(Bytes table, Visit visit) {
  for (; table.size() >= sizeof(T); table = table.subspan(sizeof(T))) visit(read<T>(table));
}

// The ELF records of a file of either class, as their 64-bit forms.
class Records {
 public:
  explicit Records(bool is_32_bit) : is_32_bit_(is_32_bit) {}

  template <typename T>
  [[nodiscard]] size_t size() const {
    return abi::record_size<T>(is_32_bit_);
  }

  template <typename T>
  [[nodiscard]] T at(Bytes table, uint64_t index = 0) const {
    const Bytes bytes = slice(table, index * size<T>());
    return is_32_bit_ ? abi::widen(read<abi::Narrow<T>>(bytes)) : read<T>(bytes);
  }

  template <typename T, typename Visit>
  void for_each(Bytes table, Visit visit) const {
    for (size_t i = 0; i < table.size() / size<T>(); ++i) visit(at<T>(table, i));
  }

 private:
  bool is_32_bit_;
};

// A name in a table of strings.
std::string_view string_at(Bytes table, uint64_t offset);

struct Symbol {
  std::string_view name;
  uint64_t address;
  uint64_t size;
};

class ElfFile {
 public:
  struct SymbolTable {
    Bytes symbols;
    Bytes names;
  };

  // Keeps `bytes`. Throws FormatError.
  explicit ElfFile(Bytes bytes);

  // Both need only the start of a file.
  static bool is_x86_module(Bytes start);
  // Where the last segment ends in the file, if `start` holds the program headers. Throws FormatError.
  static std::optional<uint64_t> loaded_size(Bytes start);

  [[nodiscard]] bool is_32_bit() const { return header_.e_machine == EM_386; }
  [[nodiscard]] Records records() const { return Records(is_32_bit()); }
  [[nodiscard]] bool position_independent() const { return header_.e_type == ET_DYN; }
  [[nodiscard]] uint64_t entry() const { return header_.e_entry; }
  [[nodiscard]] const abi::Layout& layout() const { return layout_; }
  // The PT_LOAD segments, ascending.
  [[nodiscard]] const std::vector<Elf64_Phdr>& loads() const { return loads_; }
  [[nodiscard]] std::optional<Elf64_Phdr> find_segment(uint32_t type) const;
  [[nodiscard]] std::optional<Elf64_Shdr> find_section(std::string_view name) const;
  [[nodiscard]] Bytes contents(const Elf64_Phdr& segment) const;
  // What the file puts at `address`, up to the end of that segment.
  [[nodiscard]] Bytes at(uint64_t address, uint64_t size = UINT64_MAX) const;

  [[nodiscard]] std::optional<uint64_t> dynamic(int64_t tag) const;
  // The table that two dynamic tags give the address and the size of.
  [[nodiscard]] Bytes dynamic_table(int64_t address_tag, int64_t size_tag) const;
  // The values of DT_NEEDED, DT_RUNPATH and the like.
  [[nodiscard]] std::vector<std::string_view> dynamic_strings(int64_t tag) const;
  [[nodiscard]] std::string_view interpreter() const;

  [[nodiscard]] std::vector<SymbolTable> symbol_tables() const;
  // The named functions that the file defines, ascending.
  [[nodiscard]] std::vector<Symbol> function_symbols() const;

 private:
  [[nodiscard]] Elf64_Shdr section(uint64_t index) const;
  [[nodiscard]] Bytes contents(const Elf64_Shdr& section) const;

  Bytes bytes_;
  Elf64_Ehdr header_;
  std::vector<Elf64_Phdr> loads_;
  abi::Layout layout_;
  Bytes dynamic_;
};

inline bool is_function(const Elf64_Sym& symbol) {
  const unsigned type = ELF64_ST_TYPE(symbol.st_info);
  return type == STT_FUNC || type == STT_GNU_IFUNC;
}

}  // namespace transom::elf
