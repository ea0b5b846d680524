// A program or library of either format.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "daemon/elf/elf_file.h"
#include "daemon/modules/pe_file.h"

namespace transom::modules {

class ModuleFile {
 public:
  static constexpr size_t kHeaderBytes = abi::kPeHeaderBytes;

  // Keeps `bytes`. Throws elf::FormatError.
  explicit ModuleFile(elf::Bytes bytes);

  // Both need only the first kHeaderBytes of a file.
  // Nothing if it is no module.
  static std::optional<abi::Mode> mode_of(elf::Bytes start);
  // How much of the file is more than debugging information, if its start tells. Throws elf::FormatError.
  static std::optional<uint64_t> loaded_size(elf::Bytes start);

  [[nodiscard]] uint64_t entry() const;
  [[nodiscard]] abi::Layout layout() const;
  [[nodiscard]] std::vector<elf::Symbol> function_symbols() const;
  // It points into the bytes.
  [[nodiscard]] frontend::GuestCode guest_code() const;

  // Null for the other format.
  [[nodiscard]] const elf::ElfFile* as_elf() const { return std::get_if<elf::ElfFile>(&file_); }
  [[nodiscard]] const PeFile* as_pe() const { return std::get_if<PeFile>(&file_); }

 private:
  using Either = std::variant<elf::ElfFile, PeFile>;

  Either file_;
};

}  // namespace transom::modules
