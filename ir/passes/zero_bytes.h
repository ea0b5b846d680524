#pragma once

#include "ir/vector.h"

namespace transom::ir {

// A bit for each byte of a vector that is known to be zero. `of_value` gives the same for an argument.
template <typename OfValue>
uint16_t zero_bytes(const Function& function, Value value, OfValue of_value) {
  const Instruction& instruction = function[value];
  const auto of_argument = [&](unsigned index) -> uint32_t {
    return instruction.args[index] == kNoValue ? 0 : of_value(instruction.args[index]);
  };
  const auto where = [](const Bytes& bytes, auto holds) {
    uint16_t mask = 0;
    for (unsigned i = 0; i < kVectorBytes; ++i) mask |= uint16_t{holds(bytes[i])} << i;
    return mask;
  };
  switch (instruction.op) {
    case Op::kAlias: return of_argument(0);
    case Op::kVectorConstant:
      return where(bytes_of(*vector_constant_of(function, value)), [](uint8_t byte) { return byte == 0; });
    case Op::kShuffle: {
      const uint32_t sources = of_argument(1) | of_argument(2) << kVectorBytes;
      return where(pattern_of(function, instruction), [&](uint8_t byte) { return (sources >> byte & 1) != 0; });
    }
    case Op::kVAnd: return of_argument(0) | of_argument(1);
    case Op::kVAndNot: return of_argument(0);
    case Op::kVXor:
      if (instruction.args[0] == instruction.args[1]) return UINT16_MAX;
      [[fallthrough]];
    case Op::kVOr: return of_argument(0) & of_argument(1);
    case Op::kVSelect: return (of_argument(0) | of_argument(1)) & of_argument(2);
    default: return ~low_bits(result_bytes(instruction));
  }
}

}  // namespace transom::ir
