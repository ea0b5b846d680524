// What the vector ops keep in aux and imm.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>

#include "ir/function.h"

namespace transom::ir {

enum VectorOption : uint8_t {
  kScalar = 1 << 0,
  kUpper = 1 << 1,
  kNegateProduct = 1 << 2,
  kNegateEven = 1 << 3,  // lanes of the last argument; a NaN keeps its sign
  kNegateOdd = 1 << 4,
  kNegateLast = kNegateEven | kNegateOdd,
  kTruncate = 1 << 5,   // a conversion to integers rounds towards zero
  kUnchecked = 1 << 6,  // the host's own result, which is x86's unless FloatIsExact or FloatEvents says not
  kSignals = 1 << 7,    // a quiet NaN is invalid
};

// The first four are in x86's order. In FloatRound only the last raises the inexact flag.
enum class Rounding : uint8_t { kNearest, kDown, kUp, kTowardsZero, kCurrent, kCurrentInexact };

inline constexpr unsigned kVectorBytes = 16;

using Bytes = std::array<uint8_t, kVectorBytes>;
using Halves = std::array<uint64_t, 2>;

constexpr Halves halves_of(const Bytes& bytes) { return std::bit_cast<Halves>(bytes); }
constexpr Bytes bytes_of(const Halves& halves) { return std::bit_cast<Bytes>(halves); }

// A lane, repeated over 64 bits.
constexpr uint64_t repeat(unsigned size, uint64_t lane) {
  return (lane & low_bits(8 * size)) * (~uint64_t{0} / low_bits(8 * size));
}

constexpr uint64_t sign_bit(unsigned size) { return uint64_t{1} << (8 * size - 1); }

// The pattern of a Shuffle that fills lane i from lane pick(i) of its two vectors, side by side.
template <typename Pick>
constexpr Bytes lane_pattern(unsigned size, Pick pick) {
  Bytes pattern = {};
  for (unsigned i = 0; i < kVectorBytes; ++i) pattern[i] = pick(i / size) * size + i % size;
  return pattern;
}

// The pattern that takes the lowest lane from the second vector, and the rest from the first.
constexpr Bytes merge_pattern(unsigned size) {
  return lane_pattern(size, [size](unsigned i) { return i == 0 ? kVectorBytes / size : i; });
}

// Whether a pattern moves lanes of this size whole.
constexpr bool moves_lanes(const Bytes& pattern, unsigned size) {
  return pattern == lane_pattern(size, [&](unsigned i) { return pattern[size * i] / size; });
}

// `Code` is anything that gives the instruction of a value.
template <typename Code>
Bytes pattern_of(const Code& code, const Instruction& shuffle) {
  return bytes_of({shuffle.imm, code[shuffle.args[0]].imm});
}

template <typename Code>
std::optional<Halves> vector_constant_of(const Code& code, Value value) {
  const Instruction& instruction = code[value];
  if (instruction.op != Op::kVectorConstant) return std::nullopt;
  return Halves{code[instruction.args[0]].imm, code[instruction.args[1]].imm};
}

inline constexpr Halves kAllZeros = {0, 0};
inline constexpr Halves kAllOnes = {~uint64_t{0}, ~uint64_t{0}};

// Whether an op computes on floating-point numbers under MXCSR.
constexpr bool is_float(Op op) { return op >= Op::kFloatAdd && op <= Op::kFloatNotLess; }
constexpr bool compares_floats(Op op) { return op >= Op::kFloatEqual && op <= Op::kFloatNotLess; }

constexpr bool takes_scalars(const Instruction& instruction) {
  return instruction.op == Op::kFloatToInteger || instruction.op == Op::kCompareFloat ||
         (is_float(instruction.op) && (instruction.aux & kScalar) != 0);
}

// How many of its low bytes an op's result may have bits set in.
constexpr unsigned result_bytes(const Instruction& instruction) {
  const bool scalar = (instruction.aux & kScalar) != 0;
  switch (instruction.op) {
    case Op::kLoadVector:
    case Op::kLoadStateVector:
    case Op::kVectorFromInteger:
    case Op::kFloatFromInteger: return instruction.size;
    case Op::kPhi: return instruction.size != 0 ? instruction.size : kVectorBytes;
    case Op::kFloatFlush:
    case Op::kFloatRank: return kVectorBytes;
    case Op::kFloatWiden: return scalar ? 2 * instruction.size : kVectorBytes;
    case Op::kFloatNarrow: return (scalar ? instruction.size : kVectorBytes) / 2;
    default: return scalar && is_float(instruction.op) ? instruction.size : kVectorBytes;
  }
}

}  // namespace transom::ir
