// The examples of FIPS 197 and FIPS 180, and products worked by hand.
#include <doctest/doctest.h>

#include <array>
#include <bit>
#include <cmath>

#include "loader/abi/helpers.h"

namespace transom::helpers {
namespace {

using Words = std::array<uint32_t, 4>;

Words call(void (*helper)(abi::ThreadState&, uint32_t), uint32_t parameter, std::array<Words, 3> operands) {
  abi::ThreadState state;
  for (unsigned i = 0; i < operands.size(); ++i) state.operands[i] = std::bit_cast<abi::Vector>(operands[i]);
  helper(state, parameter);
  return std::bit_cast<Words>(state.operands[0]);
}

Words sum(Words a, Words b) { return {a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]}; }

// The padded message "abc".
constexpr std::array<Words, 4> kBlock = {{{0x6162'6380}, {}, {}, {0, 0, 0, 24}}};

TEST_CASE("the AES helpers take the steps of a round, and undo them") {
  constexpr Words kStart = {0xbee3'3d19, 0x2be2'f4a0, 0x2a8d'c69a, 0x0848'f8e9};
  constexpr Words kShifted = {0x305d'bfd4, 0xae52'b4e0, 0xf111'41b8, 0xe598'271e};
  constexpr Words kMixed = {0xe581'6604, 0x9a19'cbe0, 0x7ad3'f848, 0x4c26'0628};
  CHECK(call(aes_substitute, 0, {kStart}) == kShifted);
  CHECK(call(aes_mix, 0, {kShifted}) == kMixed);
  CHECK(call(aes_mix, 1, {kMixed}) == kShifted);
  CHECK(call(aes_substitute, 1, {kShifted}) == kStart);
}

TEST_CASE("the carry-less product takes either half") {
  constexpr Words kFactors = {7, 0, ~0U, ~0U};
  CHECK(call(multiply_carryless, 0, {kFactors, {3}}) == Words{9});
  CHECK(call(multiply_carryless, 1, {kFactors, kFactors}) ==
        Words{0x5555'5555, 0x5555'5555, 0x5555'5555, 0x5555'5555});
}

TEST_CASE("the SHA-1 helper hashes abc") {
  constexpr Words kInitial = {0x6745'2301, 0xefcd'ab89, 0x98ba'dcfe, 0x1032'5476};
  constexpr Words kConstants = {0x5a82'7999, 0x6ed9'eba1, 0x8f1b'bcdc, 0xca62'c1d6};
  std::array<uint32_t, 80> w = {};
  for (unsigned i = 0; i < w.size(); ++i) {
    w[i] = i < 16 ? kBlock[i / 4][i % 4] : std::rotl(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
  }
  Words abcd = kInitial;
  uint32_t e = 0xc3d2'e1f0;
  for (unsigned i = 0; i < w.size(); i += 4) {
    const uint32_t k = kConstants[i / 20];
    const Words words = sum({w[i] + e, w[i + 1], w[i + 2], w[i + 3]}, {k, k, k, k});
    e = std::rotl(abcd[0], 30);
    abcd = call(sha1_rounds, i / 20, {abcd, words});
  }
  CHECK(sum(abcd, kInitial) == Words{0xa999'3e36, 0x4706'816a, 0xba3e'2571, 0x7850'c26c});
}

// The first bits of the fractions of the roots of four primes, starting with the one numbered `first`.
Words fractions_of_roots(unsigned first, double degree) {
  Words fractions = {};
  for (unsigned number = 2, found = 0; found < first + 4; ++number) {
    unsigned factor = 2;
    while (number % factor != 0) ++factor;
    if (factor != number || found++ < first) continue;
    fractions[found - 1 - first] = static_cast<uint64_t>(std::ldexp(std::pow(number, 1 / degree), 32));
  }
  return fractions;
}

TEST_CASE("the SHA-256 helpers hash abc") {
  const std::array initial = {fractions_of_roots(0, 2), fractions_of_roots(4, 2)};
  auto [abcd, efgh] = initial;
  std::array<Words, 4> w = kBlock;
  for (unsigned i = 0; i < 64; i += 4) {
    const std::array operands = {abcd, efgh, sum(w[0], fractions_of_roots(i, 3))};
    abcd = call(sha256_rounds, 0, operands);
    efgh = call(sha256_rounds, 1, operands);
    w = {w[1], w[2], w[3],
         call(sha256_end_schedule, 0, {call(sha256_begin_schedule, 0, {w[0], w[1]}), w[2], w[3]})};
  }
  CHECK(sum(abcd, initial[0]) == Words{0xba78'16bf, 0x8f01'cfea, 0x4141'40de, 0x5dae'2223});
  CHECK(sum(efgh, initial[1]) == Words{0xb003'61a3, 0x9617'7a9c, 0xb410'ff61, 0xf200'15ad});
}

}  // namespace
}  // namespace transom::helpers
