// What NEON's permuting instructions do to bytes, and which of them make a given pattern.
#pragma once

#include <optional>

#include "backends/aarch64/machine.h"
#include "ir/vector.h"

namespace transom::aarch64 {

struct Permute {
  enum Operands : uint8_t {
    kOne,
    kTwo,
    kOneAndZeros,  // it has one, and the second vector of its pattern stands for zeros
    kInto,         // the first is tied to the result
  };

  Opcode opcode;
  Operands operands;
  uint8_t size;
  uint8_t amount;
  uint8_t source_lane;
  ir::Bytes pattern;
};

// The inputs are numbered: 0 and 1 are the pattern's two vectors, and 2 is the result of the step before.
struct Step {
  const Permute* permute = nullptr;
  std::array<uint8_t, 2> inputs = {};
};

std::optional<Step> find_one_step(const ir::Bytes& pattern, bool second_is_zero);
// Only for patterns that move whole 32-bit lanes.
std::optional<std::array<Step, 2>> find_two_steps(const ir::Bytes& pattern);

}  // namespace transom::aarch64
