// AES, SHA and carry-less multiplication, for hosts that lack the instructions.
#include <array>
#include <bit>

#include "loader/abi/helpers.h"
#include "loader/base/wide_divide.h"

namespace transom::helpers {
namespace {

using Bytes = std::array<uint8_t, 16>;
using Words = std::array<uint32_t, 4>;
using Box = std::array<uint8_t, 256>;

Words words(const abi::ThreadState& state, unsigned operand) {
  return std::bit_cast<Words>(state.operands[operand]);
}
void set_result(abi::ThreadState& state, const auto& result) {
  state.operands[0] = std::bit_cast<abi::Vector>(result);
}

// Each byte times x, in AES's field.
constexpr uint32_t doubled(uint32_t bytes) {
  return (bytes & 0x7f7f'7f7f) << 1 ^ (bytes >> 7 & 0x0101'0101) * 0x1b;
}

// The S-box and its inverse.
constexpr std::array<Box, 2> kBoxes = [] {
  std::array<uint8_t, 255> powers = {1};  // of the generator x + 1
  for (unsigned i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] ^ doubled(powers[i - 1]);
  Box reciprocals = {};
  for (unsigned i = 0; i < powers.size(); ++i) reciprocals[powers[i]] = powers[(255 - i) % 255];
  std::array<Box, 2> boxes = {};
  for (unsigned i = 0; i < reciprocals.size(); ++i) {
    uint8_t substitute = 0x63;
    for (int turn = 0; turn < 5; ++turn) substitute ^= std::rotl(reciprocals[i], turn);
    boxes[0][i] = substitute;
    boxes[1][substitute] = i;
  }
  return boxes;
}();

uint32_t choose(uint32_t x, uint32_t y, uint32_t z) { return (x & y) | (~x & z); }
uint32_t majority(uint32_t x, uint32_t y, uint32_t z) { return (x & y) | (z & (x | y)); }

}  // namespace

void multiply_carryless(abi::ThreadState& state, uint32_t upper) {
  const uint64_t a = upper != 0 ? state.operands[0].high : state.operands[0].low;
  const uint64_t b = upper != 0 ? state.operands[1].high : state.operands[1].low;
  Uint128 product = 0;
  for (int bit = 63; bit >= 0; --bit) product = product << 1 ^ (a & -(b >> bit & 1));
  set_result(state, product);
}

void aes_substitute(abi::ThreadState& state, uint32_t inverse) {
  const auto source = std::bit_cast<Bytes>(state.operands[0]);
  const unsigned step = inverse != 0 ? 13 : 5;
  Bytes result;
  for (unsigned i = 0; i < result.size(); ++i) result[i] = kBoxes[inverse][source[i * step % 16]];
  set_result(state, result);
}

void aes_mix(abi::ThreadState& state, uint32_t inverse) {
  Words columns = words(state, 0);
  for (uint32_t& column : columns) {
    // The inverse matrix is the forward one times (5, 0, 4, 0).
    if (inverse != 0) column ^= doubled(doubled(column ^ std::rotr(column, 16)));
    const uint32_t pairs = column ^ std::rotr(column, 8);
    column ^= doubled(pairs) ^ pairs ^ std::rotr(pairs, 16);
  }
  set_result(state, columns);
}

void sha1_rounds(abi::ThreadState& state, uint32_t quarter) {
  Words current = words(state, 0);
  uint32_t e = 0;
  for (const uint32_t word : words(state, 1)) {
    const auto [a, b, c, d] = current;
    const uint32_t mixed = quarter == 0 ? choose(b, c, d) : quarter == 2 ? majority(b, c, d) : b ^ c ^ d;
    current = {std::rotl(a, 5) + mixed + e + word, a, std::rotl(b, 30), c};
    e = d;
  }
  set_result(state, current);
}

void sha256_rounds(abi::ThreadState& state, uint32_t upper) {
  Words abcd = words(state, 0);
  Words efgh = words(state, 1);
  for (const uint32_t word : words(state, 2)) {
    const auto [a, b, c, d] = abcd;
    const auto [e, f, g, h] = efgh;
    const uint32_t sum = h + (std::rotr(e, 6) ^ std::rotr(e, 11) ^ std::rotr(e, 25)) + choose(e, f, g) + word;
    abcd = {sum + (std::rotr(a, 2) ^ std::rotr(a, 13) ^ std::rotr(a, 22)) + majority(a, b, c), a, b, c};
    efgh = {sum + d, e, f, g};
  }
  set_result(state, upper != 0 ? efgh : abcd);
}

void sha256_begin_schedule(abi::ThreadState& state, uint32_t /*parameter*/) {
  Words result = words(state, 0);
  for (unsigned i = 0; i < 4; ++i) {
    const uint32_t next = i < 3 ? result[i + 1] : words(state, 1)[0];
    result[i] += std::rotr(next, 7) ^ std::rotr(next, 18) ^ next >> 3;
  }
  set_result(state, result);
}

void sha256_end_schedule(abi::ThreadState& state, uint32_t /*parameter*/) {
  Words result = words(state, 0);
  const Words latest = words(state, 2);
  for (unsigned i = 0; i < 4; ++i) {
    const uint32_t two_back = i < 2 ? latest[i + 2] : result[i - 2];
    const uint32_t seven_back = i < 3 ? words(state, 1)[i + 1] : latest[0];
    result[i] += seven_back + (std::rotr(two_back, 17) ^ std::rotr(two_back, 19) ^ two_back >> 10);
  }
  set_result(state, result);
}

}  // namespace transom::helpers
