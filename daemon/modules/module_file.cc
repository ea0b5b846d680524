#include "daemon/modules/module_file.h"

#include "daemon/elf/guest_code.h"

namespace transom::modules {

ModuleFile::ModuleFile(elf::Bytes bytes)
    : file_(abi::PeHeaders::read(bytes) ? Either(PeFile(bytes)) : Either(elf::ElfFile(bytes))) {}

bool ModuleFile::is_x86_64_module(elf::Bytes start) {
  return elf::ElfFile::is_x86_64_module(start) || abi::PeHeaders::read(start);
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
