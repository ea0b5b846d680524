// Reads a PE file for x86-64 that nobody vouches for. Only the headers and the code must be sound: a damaged
// table reads as empty or short.
#pragma once

#include <string_view>
#include <vector>

#include "daemon/elf/elf_file.h"
#include "daemon/frontend/guest_code.h"
#include "loader/abi/pe.h"

namespace transom::modules {

class PeFile {
 public:
  // Keeps `bytes`. Throws elf::FormatError.
  explicit PeFile(elf::Bytes bytes);

  // Where the last section ends in the file, leaving out debugging information.
  static uint64_t loaded_size(const abi::PeHeaders& headers);

  [[nodiscard]] uint64_t entry() const { return headers_.entry(); }
  [[nodiscard]] abi::Layout layout() const { return headers_.layout(); }
  // Its exports, ascending. They have no sizes.
  [[nodiscard]] std::vector<elf::Symbol> function_symbols() const;
  [[nodiscard]] std::vector<std::string_view> imported_libraries() const;
  [[nodiscard]] frontend::GuestCode guest_code() const;

 private:
  // What the file puts at `address`, up to the end of that section.
  [[nodiscard]] elf::Bytes at(uint64_t address, uint64_t size = UINT64_MAX) const;
  [[nodiscard]] elf::Bytes table(abi::PeHeaders::Directory which) const;
  [[nodiscard]] elf::Bytes exported_addresses() const;
  [[nodiscard]] std::vector<frontend::AddressRange> unwind_ranges() const;
  [[nodiscard]] std::vector<uint64_t> relocated_pointers() const;

  abi::PeHeaders headers_;
  std::vector<frontend::Segment> sections_;  // ascending
};

}  // namespace transom::modules
