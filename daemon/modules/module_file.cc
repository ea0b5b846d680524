#include "daemon/modules/module_file.h"

#include "daemon/elf/guest_code.h"

namespace transom::modules {

ModuleFile::ModuleFile(elf::Bytes bytes)
    : file_(abi::PeHeaders::read(bytes) ? Either(PeFile(bytes)) : Either(elf::ElfFile(bytes))) {}

std::optional<abi::Mode> ModuleFile::mode_of(elf::Bytes start) {
  if (elf::ElfFile::is_x86_module(start))
    return start[EI_CLASS] == ELFCLASS32 ? abi::Mode::k32 : abi::Mode::k64;
  return abi::PeHeaders::read(start) ? std::optional(abi::Mode::k64) : std::nullopt;
}

std::optional<uint64_t> ModuleFile::loaded_size(elf::Bytes start) {
  const std::optional<abi::PeHeaders> headers = abi::PeHeaders::read(start);
  return headers ? PeFile::loaded_size(*headers) : elf::ElfFile::loaded_size(start);
}

uint64_t ModuleFile::entry() const {
  return std::visit([](const auto& file) { return file.entry(); }, file_);
}

abi::Layout ModuleFile::layout() const {
  return std::visit([](const auto& file) { return file.layout(); }, file_);
}

std::vector<elf::Symbol> ModuleFile::function_symbols() const {
  return std::visit([](const auto& file) { return file.function_symbols(); }, file_);
}

frontend::GuestCode ModuleFile::guest_code() const {
  return as_pe() != nullptr ? as_pe()->guest_code() : elf::guest_code(*as_elf());
}

}  // namespace transom::modules
