#pragma once

#include "ir/vector.h"

namespace transom::ir {

// A bit for each byte of a vector, from those for one lane.
constexpr uint16_t of_each_lane(unsigned size, uint64_t bytes) {
  return (bytes & low_bits(size)) * (UINT16_MAX / low_bits(size));
}

// The zero bytes of a Shuffle, from those of its two vectors side by side.
inline uint16_t shuffled_zeros(const Bytes& pattern, uint32_t sources) {
  const auto by_lanes = [&](unsigned size) {
    uint16_t zeros = 0;
    for (unsigned i = 0; i < kVectorBytes; i += size) zeros |= (sources >> pattern[i] & low_bits(size)) << i;
    return zeros;
  };
  return sources == 0 ? 0 : moves_lanes(pattern, 4) ? by_lanes(4) : by_lanes(1);
}

// A bit for each byte of a vector that is known to be zero. `of_value` gives the same for an argument.
template <typename OfValue>
uint16_t zero_bytes(const Function& function, const Instruction& instruction, OfValue of_value) {
  const auto of_argument = [&](unsigned index) -> uint32_t {
    return instruction.args[index] == kNoValue ? 0 : of_value(instruction.args[index]);
  };
  switch (instruction.op) {
    case Op::kAlias: return of_argument(0);
    case Op::kVectorConstant: return equal_bytes(halves_of(function, instruction), kAllZeros);
    case Op::kShuffle:
      return shuffled_zeros(pattern_of(function, instruction), of_argument(1) | of_argument(2) << kVectorBytes);
    case Op::kVAnd: return of_argument(0) | of_argument(1);
    case Op::kVShr: return of_each_lane(instruction.size, ~low_bits(instruction.size - instruction.aux / 8));
    case Op::kVWiden: return of_each_lane(2 * instruction.size, ~low_bits(instruction.size));
    case Op::kVAndNot: return of_argument(0);
    case Op::kVXor:
      if (instruction.args[0] == instruction.args[1]) return UINT16_MAX;
      [[fallthrough]];
    case Op::kVOr: return of_argument(0) & of_argument(1);
    case Op::kVSelect: return (of_argument(0) | of_argument(1)) & of_argument(2);
    case Op::kFloatMin:
    case Op::kFloatMax: return takes_scalars(instruction) ? of_argument(1) & ~low_bits(instruction.size) : 0;
    default: return ~low_bits(result_bytes(instruction));
  }
}

}  // namespace transom::ir
