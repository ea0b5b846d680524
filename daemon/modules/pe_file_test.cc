#include <doctest/doctest.h>

#include <algorithm>

#include "daemon/elf/guest_code.h"
#include "daemon/modules/module_file.h"
#include "tests/support/mutation.h"
#include "tests/support/process.h"

namespace transom::modules {
namespace {

std::vector<uint8_t> sample() {
  const std::string bytes = test::read_file(test::runfile("tests/runtime/sample.dll"));
  return {bytes.begin(), bytes.end()};
}

TEST_CASE("a PE file's unwind table, exports and relocations tell where its code is") {
  const std::vector<uint8_t> bytes = sample();
  const ModuleFile file(bytes);
  const frontend::GuestCode code = file.guest_code();
  REQUIRE(code.functions.size() == 1);
  CHECK(code.functions[0].begin == 0x1000);
  CHECK_FALSE(code.functions[0].starts_in_frame);
  CHECK(code.code_pointers == std::vector<uint64_t>{0x1000, 0x1200, 0x1300, 0x1400, 0x1500});
  REQUIRE(file.function_symbols().size() == 1);
  CHECK(file.function_symbols()[0].name == "answer");
  CHECK(file.function_symbols()[0].address == 0x1000);
}

TEST_CASE("a PE file that is cut short, or is for another processor, is refused with the cause") {
  std::vector<uint8_t> bytes = sample();
  CHECK_THROWS_WITH(ModuleFile(std::span(bytes).first(0x1100)), "it ends inside a section");
  bytes[69] = 0xaa;
  CHECK_THROWS_WITH(ModuleFile{bytes}, "not an x86-64 or i386 program or library");
}

TEST_CASE("fuzz: a mutated PE file is refused or gives hints that lie in its code") {
  const std::vector<uint8_t> original = sample();
  test::Mutator mutator;
  size_t accepted = 0;
  for (size_t round = 0; round < mutator.rounds(20'000); ++round) {
    const std::vector<uint8_t> bytes = mutator.mutate(original);
    try {
      const PeFile file(bytes);
      const frontend::GuestCode code = file.guest_code();
      const auto is_code = [&](uint64_t address) { return elf::is_code(code, address); };
      const auto is_in_table = [&](const frontend::Segment& segment) {
        return segment.address + segment.bytes.size() <= uint64_t{code.table_pages} << 12;
      };
      if (!std::ranges::all_of(code.code_pointers, is_code) ||
          !std::ranges::all_of(code.executable, is_in_table))
        FAIL("round ", round);
      std::ignore = file.function_symbols();
      std::ignore = file.imported_libraries();
      ++accepted;
    } catch (const elf::FormatError&) {
      continue;
    }
  }
  CHECK(accepted > mutator.rounds(20'000) / 2);
}

}  // namespace
}  // namespace transom::modules
