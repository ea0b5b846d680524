// Scans host code for the sequences of two Cortex-A53 errata, by the instruction encodings alone.
#include <doctest/doctest.h>

#include "daemon/elf/guest_code.h"
#include "daemon/translator/translator.h"
#include "loader/abi/unit.h"
#include "tests/support/process.h"

namespace transom::test {
namespace {

using abi::FeatureLevel;
using abi::Ordering;
using Words = std::span<const uint32_t>;

constexpr uint64_t kPage = 4096;

bool is_access(uint32_t word) { return (word & 0x0a00'0000) == 0x0800'0000; }
bool is_branch(uint32_t word) { return (word & 0x1c00'0000) == 0x1400'0000 && word >> 22 != 0x354; }
bool has_unsigned_offset_from(uint32_t word, uint32_t base) {
  return (word & 0x3b00'0000) == 0x3900'0000 && (word >> 5 & 31) == base;
}

// An access, then a 64-bit multiply-accumulate that does not take a loaded general register.
size_t count_835769(Words code) {
  size_t count = 0;
  for (size_t i = 1; i < code.size(); ++i) {
    const uint32_t access = code[i - 1];
    const uint32_t word = code[i];
    const uint32_t kind = word >> 21 & 7;
    if (word >> 24 != 0x9b || (kind != 0 && kind != 1 && kind != 5) || (word >> 10 & 31) == 31) continue;
    const auto takes = [&](uint32_t reg) {
      return (word >> 5 & 31) == reg || (word >> 10 & 31) == reg || (word >> 16 & 31) == reg;
    };
    const bool loads_one = (access & 0x3c00'0000) == 0x3800'0000 && (access >> 22 & 3) != 0;
    const bool loads_pair = (access & 0x3c40'0000) == 0x2840'0000;
    const bool waits =
        ((loads_one || loads_pair) && takes(access & 31)) || (loads_pair && takes(access >> 10 & 31));
    count += is_access(access) && !waits ? 1 : 0;
  }
  return count;
}

// An `adrp` in the last two words of a page, an access, perhaps one more instruction, and an access based on
// the `adrp`. The code may lie at any multiple of `alignment` from `address`.
size_t count_843419(Words code, uint64_t address, uint64_t alignment) {
  size_t count = 0;
  for (size_t i = 0; i + 3 < code.size(); ++i) {
    if ((code[i] & 0x9f00'0000) != 0x9000'0000 || (address + (4 * i)) % alignment < alignment - 8) continue;
    const uint32_t page = code[i] & 31;
    const bool uses_page = has_unsigned_offset_from(code[i + 2], page) ||
                           (!is_branch(code[i + 2]) && has_unsigned_offset_from(code[i + 3], page));
    count += is_access(code[i + 1]) && uses_page ? 1 : 0;
  }
  return count;
}

std::span<const uint8_t> bytes_of(const std::string& text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}
Words words_of(std::span<const uint8_t> bytes) {
  return {reinterpret_cast<const uint32_t*>(bytes.data()), bytes.size() / 4};
}

// How many sequences of each erratum the translation of a static C library has, wherever it is placed.
std::pair<size_t, size_t> scan_library(abi::Variant variant) {
  const std::string contents = read_file(runfile("tests/ordering/atomics"));
  const elf::ElfFile file(bytes_of(contents));
  const translator::Unit unit =
      translator::translate(elf::guest_code(file), {.variant = variant, .whole_module = true});
  const uint32_t start = abi::UnitView(unit.bytes.data()).header().code_offset;
  const Words code = words_of(std::span(unit.bytes).subspan(start));
  return {count_835769(code), count_843419(code, start, abi::kUnitAlignment)};
}

TEST_CASE("the levels that a Cortex-A53 runs have neither sequence") {
  for (const FeatureLevel level : {FeatureLevel::kBase, FeatureLevel::kCrypto}) {
    for (const Ordering ordering : {Ordering::kSolo, Ordering::kOrdered}) {
      const auto [multiplies, pages] = scan_library({level, ordering});
      CHECK(multiplies == 0);
      CHECK(pages == 0);
    }
  }
}

TEST_CASE("later levels pay nothing for that, and the scan finds both there") {
  const auto [multiplies, pages] = scan_library({FeatureLevel::kV82, Ordering::kSolo});
  CHECK(multiplies > 0);
  CHECK(pages > 0);
}

TEST_CASE("the loader has neither sequence") {
  const std::string contents = read_file(runfile("loader/transom"));
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(contents.data());
  size_t scanned = 0;
  for (const Elf64_Shdr& section :
       std::span(reinterpret_cast<const Elf64_Shdr*>(&contents[header.e_shoff]), header.e_shnum)) {
    if ((section.sh_flags & SHF_EXECINSTR) == 0) continue;
    const Words code = words_of(bytes_of(contents).subspan(section.sh_offset, section.sh_size));
    CHECK(count_835769(code) == 0);
    CHECK(count_843419(code, section.sh_addr, kPage) == 0);
    scanned += code.size();
  }
  CHECK(scanned > 10'000);
}

}  // namespace
}  // namespace transom::test
