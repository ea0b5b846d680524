#include "backends/aarch64/vector/permutes.h"

#include <doctest/doctest.h>

namespace transom::aarch64 {
namespace {

using ir::Bytes;

Bytes words(std::array<unsigned, 4> lanes) {
  return ir::lane_pattern(4, [&](unsigned i) { return lanes[i]; });
}

// Each byte of the two sources holds its own number, so a result is its own pattern.
Bytes run(const Step& step, const Bytes& previous = {}) {
  const std::array inputs = {words({0, 1, 2, 3}), words({4, 5, 6, 7}), previous};
  Bytes result = step.permute->pattern;
  for (uint8_t& byte : result) byte = inputs[step.inputs[byte / ir::kVectorBytes]][byte % ir::kVectorBytes];
  return result;
}

TEST_CASE("every plan for a shuffle of 32-bit lanes makes that shuffle") {
  unsigned planned = 0;
  for (unsigned code = 0; code < 010000; ++code) {
    const Bytes pattern = words({code & 7, code >> 3 & 7, code >> 6 & 7, code >> 9});
    if (const auto step = find_one_step(pattern, false)) REQUIRE(run(*step) == pattern);
    if (const auto steps = find_two_steps(pattern)) {
      REQUIRE(run((*steps)[1], run((*steps)[0])) == pattern);
      ++planned;
    }
  }
  CHECK(planned > 1000);
}

TEST_CASE("the common shuffles are one instruction") {
  const auto opcode_for = [](const Bytes& pattern, bool second_is_zero = false) {
    const auto step = find_one_step(pattern, second_is_zero);
    return step ? step->permute->opcode : Opcode::kNop;
  };
  CHECK(opcode_for(words({0, 4, 1, 5})) == Opcode::kVZip1);
  CHECK(opcode_for(words({0, 4, 1, 5}), true) == Opcode::kVUxtl);
  CHECK(opcode_for(words({5, 7, 1, 3})) == Opcode::kVUzp2);
  CHECK(opcode_for(words({2, 3, 0, 1})) == Opcode::kVExt);
  CHECK(opcode_for(words({1, 0, 3, 2})) == Opcode::kVRev64);
  CHECK(opcode_for(words({0, 1, 6, 7}), true) == Opcode::kVMoveLane);
  CHECK(opcode_for(ir::merge_pattern(4)) == Opcode::kVIns);
  CHECK(opcode_for(words({3, 2, 1, 0})) == Opcode::kNop);
}

}  // namespace
}  // namespace transom::aarch64
