// Prints the translation of each function of a module in each variant, for `run`:
//
//   function NAME LEVEL ORDERING        the last is 3 for ordered code that expects every access to be
//   misaligned OFFSET <tab> INSTRUCTION [<tab> what the loader replaces it by once it is misaligned]...
#include <iostream>
#include <numeric>

#include "backends/aarch64/backend.h"
#include "daemon/elf/guest_code.h"
#include "daemon/translator/translator.h"
#include "loader/abi/unit.h"
#include "loader/runtime/ordered_access.h"
#include "tests/support/process.h"

namespace transom {
namespace {

void print_code(const frontend::GuestCode& code, uint64_t address, abi::Variant variant,
                std::span<const uint64_t> misaligned = {}) {
  const translator::Unit unit = translator::translate(
      code, {.variant = variant, .wanted = {&address, 1}, .misaligned_sites = misaligned});
  const abi::UnitView view(unit.bytes.data());
  for (uint32_t offset = view.find_entry(address)->host_offset(); offset < unit.bytes.size(); offset += 4) {
    const uint32_t word = *reinterpret_cast<const uint32_t*>(&unit.bytes[offset]);
    const bool is_byte = word >> 30 == 0;
    std::cout << offset << '\t' << aarch64::disassemble(word, offset);
    if (const runtime::Access access = runtime::decode(word); access.is_load_or_store() && !is_byte) {
      const runtime::UnalignedForm replacement(word, access);
      for (const uint32_t other : replacement.words()) std::cout << '\t' << aarch64::disassemble(other, offset);
    }
    std::cout << '\n';
  }
}

void print_module(const std::string& path) {
  const std::string contents = test::read_file(path);
  const elf::ElfFile file({reinterpret_cast<const uint8_t*>(contents.data()), contents.size()});
  const frontend::GuestCode code = elf::guest_code(file);
  std::vector<uint64_t> everywhere(code.executable.front().bytes.size());
  std::iota(everywhere.begin(), everywhere.end(), code.executable.front().address);
  for (const elf::Symbol& function : file.function_symbols()) {
    for (int level = 0; level <= static_cast<int>(abi::FeatureLevel::kV85Ldapur); ++level) {
      for (int ordering = 0; ordering <= static_cast<int>(abi::Ordering::kHardwareTso); ++ordering) {
        std::cout << "function " << function.name << ' ' << level << ' ' << ordering << '\n';
        print_code(code, function.address, {abi::FeatureLevel(level), abi::Ordering(ordering)});
      }
      std::cout << "function " << function.name << ' ' << level << " 3\n";
      print_code(code, function.address, {abi::FeatureLevel(level), abi::Ordering::kOrdered}, everywhere);
    }
  }
}

}  // namespace
}  // namespace transom

int main(int count, char** arguments) {
  for (const char* path : std::span(arguments + 1, count - 1)) transom::print_module(path);
}
