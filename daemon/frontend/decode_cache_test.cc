#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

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

// Decodes every opcode behind an opening, some of whose bits vary, with many registers.
bool families_agree(const std::vector<uint8_t>& opening, const std::vector<uint8_t>& varying) {
  constexpr unsigned kRoundsForEach = 96;
  std::mt19937_64 random(2);
  for (unsigned round = 0; round < 256 * kRoundsForEach; ++round) {
    Bytes bytes;
    std::ranges::generate(bytes, std::ref(random));
    for (size_t i = 0; i < opening.size(); ++i) bytes[i] = opening[i] | (bytes[i] & varying[i]);
    bytes[opening.size()] = round / kRoundsForEach;
    // Registers alone, or always the same memory operand.
    uint8_t& modrm = bytes[opening.size() + 1];
    modrm = round % 3 != 0 ? modrm | 0xc0 : (modrm & 0x38) | 0x44;
    bytes[opening.size() + 2] = 0x88;
    Instruction quick;
    Instruction slow;
    decode(bytes, 0, quick);
    decode_uncached(bytes, 0, slow);
    if (quick != slow) return false;
  }
  return true;
}

// It comes first, and forks, since the cache is soon full.
TEST_CASE("an instruction decodes the same after its relatives") {
  const std::array<std::vector<uint8_t>, 2> openings[] = {{},
                                                          {{{0x40}, {0x0d}}},
                                                          {{{0x66, 0x40}, {0, 0x05}}},
                                                          {{{0x0f}, {0}}},
                                                          {{{0x48, 0x0f}, {0x05, 0}}},
                                                          {{{0x66, 0x0f}, {0, 0}}},
                                                          {{{0xf2, 0x40, 0x0f}, {1, 0x05, 0}}},
                                                          {{{0x66, 0x40, 0x0f, 0x38}, {0, 0x05, 0, 0}}},
                                                          {{{0x66, 0x40, 0x0f, 0x3a}, {0, 0x05, 0, 0}}},
                                                          {{{0xc5, 0x78}, {0, 0x83}}},
                                                          {{{0xc5, 0x04}, {0, 0xf9}}},
                                                          {{{0xc4, 0x40, 0x79}, {0, 0xa3, 0x04}}},
                                                          {{{0xc4, 0x42, 0x01}, {0, 0xa1, 0xf8}}},
                                                          {{{0xc4, 0x42, 0x00}, {0, 0xa0, 0x7b}}}};
  for (size_t i = 0; i < std::size(openings); ++i) {
    const pid_t child = fork();
    if (child == 0) _exit(families_agree(openings[i][0], openings[i][1]) ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    CHECK_MESSAGE(status == 0, "opening ", i);
  }
}

TEST_CASE("an instruction decodes the same whatever was decoded before it") {
  std::mt19937_64 random(1);
  unsigned valid = 0;
  for (unsigned round = 0; round < 30'000; ++round) {
    Bytes bytes;
    std::ranges::generate(bytes, std::ref(random));
    std::ranges::copy(kOpenings[round % kOpenings.size()], bytes.begin());
    Instruction remembered;
    decode(bytes, random(), remembered);
    valid += remembered.mnemonic != ZYDIS_MNEMONIC_INVALID ? 1 : 0;
    // Ever more of its bytes change, from the last backwards.
    for (unsigned at = remembered.length; at-- > 0;) {
      bytes[at] = random() % 4 == 0 ? 0 : random();
      const uint64_t address = random();
      Instruction quick;
      Instruction slow;
      decode(bytes, address, quick);
      decode_uncached(bytes, address, slow);
      if (quick != slow) FAIL("round ", round, ", byte ", at);
    }
  }
  CHECK(valid > 10'000);
}

TEST_CASE("a known instruction that is cut short is truncated") {
  const Bytes add = {0x48, 0x81, 0xc0, 1, 2, 3, 4};
  Instruction instruction;
  decode(add, 0, instruction);
  REQUIRE(instruction.mnemonic == ZYDIS_MNEMONIC_ADD);
  decode(std::span(add).first(6), 0, instruction);
  CHECK(instruction.truncated);
}

}  // namespace
}  // namespace transom::frontend
