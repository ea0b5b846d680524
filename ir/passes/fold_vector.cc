// Identities of vector ops: the idioms that make constants, shuffles and shifts that change nothing, and packs
// that cannot saturate.
#include <algorithm>
#include <ranges>

#include "ir/byte_origin.h"
#include "ir/passes/passes.h"
#include "ir/passes/zero_bytes.h"

namespace transom::ir {
namespace {

constexpr unsigned kSearchDepth = 4;

uint16_t known_zeros(const Function& function, Value value, unsigned depth = kSearchDepth) {
  return zero_bytes(function, function[value], [&](Value argument) {
    return depth == 0 ? 0 : known_zeros(function, argument, depth - 1);
  });
}

// Whether each lane is known to be all ones or all zeros.
bool is_mask(const Function& function, Value value, unsigned size, unsigned depth = kSearchDepth) {
  const Instruction& instruction = function[value];
  switch (instruction.op) {
    case Op::kVectorConstant: {
      const auto constant = vector_constant_of(function, value);
      return constant == kAllZeros || constant == kAllOnes;
    }
    case Op::kVEqual:
    case Op::kVAbove:
    case Op::kVGreater:
    case Op::kFloatEqual:
    case Op::kFloatGreater:
    case Op::kFloatNotLess: return instruction.size >= size;
    case Op::kVSar: return instruction.size >= size && instruction.aux == 8 * instruction.size - 1;
    case Op::kShuffle:
      return depth > 0 && moves_lanes(pattern_of(function, instruction), size) &&
             is_mask(function, instruction.args[1], size, depth - 1) &&
             (instruction.args[2] == kNoValue || is_mask(function, instruction.args[2], size, depth - 1));
    case Op::kVPackSigned:
      if (instruction.size != 2 * size) return false;
      size *= 2;
      [[fallthrough]];
    case Op::kVAnd:
    case Op::kVAndNot:
    case Op::kVOr:
    case Op::kVXor:
      return depth > 0 && is_mask(function, instruction.args[0], size, depth - 1) &&
             is_mask(function, instruction.args[1], size, depth - 1);
    default: return false;
  }
}

void make_constant(Function& function, Value value, Halves halves) {
  const std::array<Value, 3> args = {function.add_constant(halves[0]), function.add_constant(halves[1])};
  Instruction& instruction = function[value];
  instruction.op = Op::kVectorConstant;
  instruction.args = args;
  instruction.size = kVectorBytes;
  instruction.aux = 0;
  instruction.imm = 0;
}

// The vector whose bytes a few moves have only put back in their places, if there is one.
Value restored_vector(const Function& function, Value value) {
  const auto search = [&](unsigned byte, const auto& is_found) {
    std::optional<ByteOf> origin = ByteOf{value, byte};
    for (unsigned depth = 0; depth < kSearchDepth && origin; ++depth) {
      origin = origin_of(function, function[origin->source], origin->byte);
      if (origin && origin->byte == byte && is_found(origin->source)) return origin->source;
    }
    return kNoValue;
  };
  return search(0, [&](Value candidate) {
    return std::ranges::all_of(std::views::iota(1U, kVectorBytes), [&](unsigned byte) {
      return search(byte, [&](Value source) { return source == candidate; }) != kNoValue;
    });
  });
}

void fold_shuffle(Function& function, Value value) {
  if (const Value restored = restored_vector(function, value); restored != kNoValue)
    return replace(function[value], restored);
  const Instruction shuffle = function[value];
  const Bytes pattern = pattern_of(function, shuffle);
  const std::array sources = {shuffle.args[1], shuffle.args[shuffle.args[2] == kNoValue ? 1 : 2]};
  const std::array zeros = {known_zeros(function, sources[0]), known_zeros(function, sources[1])};
  const uint16_t result_zeros = shuffled_zeros(pattern, zeros[0] | uint32_t{zeros[1]} << kVectorBytes);
  const auto in_place = [&](uint8_t first) {
    return equal_bytes(halves_of(pattern), {ascending_from(first), ascending_from(first + 8)});
  };
  std::array kept = {in_place(0), in_place(kVectorBytes)};
  if (sources[0] == sources[1]) kept[0] |= kept[1];
  for (unsigned side = 0; side < 2; ++side) {
    if ((kept[side] | (result_zeros & zeros[side])) == UINT16_MAX)
      return replace(function[value], sources[side]);
  }
  const std::array constants = {vector_constant_of(function, sources[0]),
                                vector_constant_of(function, sources[1])};
  if (!constants[0] || !constants[1]) return;
  Bytes result;
  std::ranges::transform(pattern, result.begin(), [&](uint8_t byte) {
    return bytes_of(*constants[byte / kVectorBytes])[byte % kVectorBytes];
  });
  make_constant(function, value, halves_of(result));
}

void fold_extract(Function& function, Value value) {
  Instruction& extract = function[value];
  const unsigned bits = 8 * extract.size;
  const unsigned first_bit = bits * extract.aux;
  extract.width = bits;
  const Instruction& source = function[extract.args[0]];
  if (const auto constant = vector_constant_of(function, extract.args[0])) {
    const Value lane = function.add_constant((*constant)[first_bit / 64] >> first_bit % 64 & low_bits(bits));
    replace(function[value], lane);
  } else if (source.op == Op::kVectorFromInteger && first_bit == 0 && source.size == 8 && extract.size == 8) {
    replace(extract, source.args[0]);
  }
}

// Whether a pack would leave each lane's low half as it is.
bool fits_half(const Function& function, const Instruction& pack, Value value) {
  const unsigned half = pack.size / 2;
  const Instruction& source = function[value];
  const unsigned shifted_by = source.size == pack.size ? source.aux : 0;
  if (pack.op == Op::kVPack)
    return (of_each_lane(pack.size, ~low_bits(half)) & ~known_zeros(function, value)) == 0;
  return is_mask(function, value, pack.size) || (source.op == Op::kVSar && shifted_by >= 8 * half) ||
         (source.op == Op::kVShr && shifted_by > 8 * half);
}

void fold_pack(Function& function, Value value) {
  const Instruction pack = function[value];
  if (!fits_half(function, pack, pack.args[0]) || !fits_half(function, pack, pack.args[1])) return;
  const auto [low, high] = halves_of(lane_pattern(pack.size / 2, [](unsigned i) { return 2 * i; }));
  const Value rest = function.add_constant(high);
  Instruction& shuffle = function[value];
  shuffle.op = Op::kShuffle;
  shuffle.size = 1;
  shuffle.args = {rest, pack.args[0], pack.args[1]};
  shuffle.imm = low;
}

// Code makes its constants by shifting a vector of ones.
void fold_shift(Function& function, Value value) {
  const Instruction shift = function[value];
  if (shift.op == Op::kVSar && is_mask(function, shift.args[0], shift.size))
    return replace(function[value], shift.args[0]);
  const auto constant = vector_constant_of(function, shift.args[0]);
  if (!constant || shift.op == Op::kVSar) return;
  const uint64_t lane = low_bits(8 * shift.size);
  const auto shifted = [&](uint64_t half) {
    return shift.op == Op::kVShl ? half << shift.aux & repeat(shift.size, lane << shift.aux)
                                 : half >> shift.aux & repeat(shift.size, lane >> shift.aux);
  };
  make_constant(function, value, {shifted(constant->front()), shifted(constant->back())});
}

// x86 leaves it to the program to add words 9 to 12, and so passes zeros for them. The op can add them itself.
void fold_end_of_schedule(Function& function, Instruction& end) {
  const auto [sum, third, fourth] = end.args;
  const Value last = source_of_bytes(function, function[fourth], 8, 8, 8);
  if (function[sum].op != Op::kVAdd || function[sum].size != 4 || last == kNoValue ||
      known_zeros(function, third) != UINT16_MAX || (known_zeros(function, fourth) & 0xf) != 0xf) {
    return;
  }
  for (const unsigned side : {0, 1}) {
    const Instruction& added = function[function[sum].args[side]];
    const Value before = source_of_bytes(function, added, 0, 4, 12);
    if (before != kNoValue && source_of_bytes(function, added, 12, 0, 4) == last)
      end.args = {function[sum].args[1 - side], before, last};
  }
}

void fold_with_same_arguments(Function& function, Value value) {
  Instruction& instruction = function[value];
  switch (instruction.op) {
    case Op::kVAnd:
    case Op::kVOr: return replace(instruction, instruction.args[0]);
    case Op::kVAndNot:
    case Op::kVXor:
    case Op::kVSub:
    case Op::kVGreater: return make_constant(function, value, kAllZeros);
    case Op::kVEqual: return make_constant(function, value, kAllOnes);
    default: return;
  }
}

// The size of the low lane that an instruction takes from its second vector, if that is all that it does.
unsigned merged_bytes(const Function& function, const Instruction& instruction) {
  if (instruction.op != Op::kShuffle) return 0;
  const Halves pattern = halves_of(pattern_of(function, instruction));
  const auto merges = [&](unsigned size) {
    const auto [low, high] = halves_of(merge_pattern(size));
    return pattern[0] == low && pattern[1] == high;
  };
  return merges(4) ? 4 : merges(8) ? 8 : 0;
}

}  // namespace

void bypass_merges(const Function& function, Instruction& instruction, Value first) {
  const auto merged = [&](Value value) { return value >= first ? merged_bytes(function, function[value]) : 0; };
  const auto low_lane = [&](Value value, unsigned size) {
    return merged(value) >= size ? function[value].args[2] : value;
  };
  auto& args = instruction.args;
  if (takes_scalars(instruction)) {
    for (Value& argument : args) argument = low_lane(argument, instruction.size);
  } else if (const unsigned size = merged_bytes(function, instruction); size != 0) {
    args[2] = low_lane(args[2], size);
    if (const unsigned earlier = merged(args[1]); earlier != 0 && earlier <= size)
      args[1] = function[args[1]].args[1];
  }
}

void fold_vector(Function& function, Value value) {
  Instruction& instruction = function[value];
  const auto [a, b, c] = instruction.args;
  if (instruction.op == Op::kVPack || instruction.op == Op::kVPackSigned) return fold_pack(function, value);
  if (a == b && a != kNoValue) return fold_with_same_arguments(function, value);
  switch (instruction.op) {
    case Op::kShuffle: return fold_shuffle(function, value);
    case Op::kExtractLane: return fold_extract(function, value);
    case Op::kFloatToInteger: instruction.width = 8 * instruction.imm; return;
    case Op::kVectorFromInteger:
      if (function[a].op != Op::kConstant) return;
      return make_constant(function, value, {function[a].imm & low_bits(8 * instruction.size), 0});
    case Op::kVShl:
    case Op::kVShr:
    case Op::kVSar: return fold_shift(function, value);
    case Op::kSha256EndSchedule: return fold_end_of_schedule(function, instruction);
    case Op::kVOr:
    case Op::kVXor:
    case Op::kVAdd:
      if (vector_constant_of(function, a) == kAllZeros) return replace(instruction, b);
      [[fallthrough]];
    case Op::kVSub:
    case Op::kVAndNot:
      if (vector_constant_of(function, b) == kAllZeros) replace(instruction, a);
      return;
    default: return;
  }
}

}  // namespace transom::ir
