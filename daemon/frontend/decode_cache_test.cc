#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "daemon/frontend/instruction.h"

namespace transom::frontend {
namespace {

using Bytes = std::array<uint8_t, 32>;

// Behind each of these, random bytes are often an instruction.
const std::vector<std::vector<uint8_t>> kOpenings = {
    {},           {0x48},       {0x66},       {0x67, 0x41},       {0x64, 0x4c},       {0x0f},
    {0xf0},       {0xf3, 0x0f}, {0x66, 0x0f}, {0x66, 0x0f, 0x38}, {0x66, 0x0f, 0x3a}, {0xc5},
    {0xc5, 0xfd}, {0xc4, 0xe2}, {0xc4, 0xe3}, {0xc4, 0xe3, 0x79}};

TEST_CASE("an instruction decodes the same whatever was decoded before it") {
  std::mt19937_64 random(1);
  unsigned valid = 0;
  for (unsigned round = 0; round < 45'000; ++round) {
    Bytes bytes;
    std::ranges::generate(bytes, std::ref(random));
    std::ranges::copy(kOpenings[round % kOpenings.size()], bytes.begin());
    const auto mode = static_cast<abi::Mode>(random() % abi::kModeCount);
    Instruction remembered;
    decode(bytes, random(), mode, remembered);
    valid += remembered.mnemonic != ZYDIS_MNEMONIC_INVALID ? 1 : 0;
    // Ever more of its bytes change, from the last backwards.
    for (unsigned at = remembered.length; at-- > 0;) {
      bytes[at] = random() % 4 == 0 ? 0 : random();
      const uint64_t address = random();
      Instruction quick;
      Instruction slow;
      decode(bytes, address, mode, quick);
      decode_uncached(bytes, address, mode, slow);
      if (quick != slow) FAIL("round ", round, ", byte ", at);
    }
  }
  CHECK(valid > 15'000);
}

TEST_CASE("a known instruction that is cut short is truncated") {
  const Bytes add = {0x48, 0x81, 0xc0, 1, 2, 3, 4};
  Instruction instruction;
  decode(add, 0, abi::Mode::k64, instruction);
  REQUIRE(instruction.mnemonic == ZYDIS_MNEMONIC_ADD);
  decode(std::span(add).first(6), 0, abi::Mode::k64, instruction);
  CHECK(instruction.truncated);
}

}  // namespace
}  // namespace transom::frontend
