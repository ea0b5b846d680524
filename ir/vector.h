// What the vector ops keep in aux and imm.
#pragma once

#include <algorithm>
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

// In FloatRound only the last raises the inexact flag.
enum class Rounding : uint8_t { kNearest, kDown, kUp, kTowardsZero, kCurrent, kCurrentInexact };
// ORDER: the first four count as x86 encodes them.
static_assert(Rounding(0) == Rounding::kNearest && Rounding(1) == Rounding::kDown &&
              Rounding(2) == Rounding::kUp && Rounding(3) == Rounding::kTowardsZero);

// What an op with kUnchecked puts right by itself. These bits lie above a Rounding.
enum Repair : uint16_t {
  kRepairNans = 1 << 8,
  // While the host flushes: a result is tiny only if it is so once rounded, and a chosen denormal is flushed.
  kRepairFlushing = 1 << 9,
};

// What FindInSet looks for.
enum class SetSearch : uint8_t { kMember, kOther, kOtherOrEnd };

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

// A bit for each byte in which two vectors agree.
constexpr uint16_t equal_bytes(const Halves& a, const Halves& b) {
  constexpr uint64_t kLowSeven = repeat(1, 0x7f);
  constexpr uint64_t kGatherTopBits = 0x0002'0408'1020'4081;
  const auto where_zero = [](uint64_t half) {
    return ~(((half & kLowSeven) + kLowSeven) | half | kLowSeven) * kGatherTopBits >> 56;
  };
  return where_zero(a[0] ^ b[0]) | where_zero(a[1] ^ b[1]) << 8;
}

// Eight bytes of a Shuffle's pattern that count up.
constexpr uint64_t ascending_from(uint8_t first) { return repeat(1, first) + 0x0706'0504'0302'0100; }

// The pattern of a Shuffle that fills lane i from lane pick(i) of its two vectors, side by side.
template <typename Pick>
constexpr Bytes lane_pattern(unsigned size, Pick pick) {
  const unsigned step = std::min(size, 8U);
  Halves pattern = {};
  for (unsigned i = 0; i < kVectorBytes; i += step)
    pattern[i / 8] |= (ascending_from(pick(i / size) * size + i % size) & low_bits(8 * step)) << 8 * (i % 8);
  return bytes_of(pattern);
}

// The pattern that takes the lowest lane from the second vector, and the rest from the first.
constexpr Bytes merge_pattern(unsigned size) {
  return bytes_of({ascending_from(0) + (repeat(1, kVectorBytes) & low_bits(8 * size)), ascending_from(8)});
}

// Whether a pattern moves lanes of this size whole. They have at most 8 bytes.
constexpr bool moves_lanes(const Bytes& pattern, unsigned size) {
  const auto holds = [size](uint64_t half) {
    const uint64_t firsts = half & repeat(size, 0x100 - size);
    return half == firsts * (repeat(1, 1) & low_bits(8 * size)) + repeat(size, ascending_from(0));
  };
  const auto [low, high] = halves_of(pattern);
  return holds(low) && holds(high);
}

// `Code` is anything that gives the instruction of a value.
template <typename Code>
Bytes pattern_of(const Code& code, const Instruction& shuffle) {
  return bytes_of({shuffle.imm, code[shuffle.args[0]].imm});
}

template <typename Code>
Halves halves_of(const Code& code, const Instruction& vector_constant) {
  return {code[vector_constant.args[0]].imm, code[vector_constant.args[1]].imm};
}

template <typename Code>
std::optional<Halves> vector_constant_of(const Code& code, Value value) {
  if (code[value].op != Op::kVectorConstant) return std::nullopt;
  return halves_of(code, code[value]);
}

inline constexpr Halves kAllZeros = {0, 0};
inline constexpr Halves kAllOnes = {~uint64_t{0}, ~uint64_t{0}};

constexpr bool is_whole_load(const Instruction& instruction) {
  return instruction.op == Op::kLoadVector && instruction.size == kVectorBytes;
}

// Whether an op computes on floating-point numbers under MXCSR.
constexpr bool is_float(Op op) { return has(op, kUnderMxcsr); }
constexpr bool compares_floats(Op op) { return has(op, kComparison); }
constexpr bool chooses_float(Op op) { return op == Op::kFloatMin || op == Op::kFloatMax; }

constexpr bool reads_floats(Op op) { return is_float(op) || op == Op::kCompareFloat; }

// Whether a slow-path function leaves an op to software.
constexpr bool needs_software(const Instruction& instruction) {
  return is_float(instruction.op) && !compares_floats(instruction.op) && (instruction.aux & kUnchecked) == 0;
}

inline bool is_computed_in_software(const Function& function, const Instruction& instruction) {
  return function.is_slow_path && needs_software(instruction);
}

// Whether a predicate, which holds only of ops that read floats, holds of one that can be reached.
template <typename Predicate>
bool has_float_op(Function& function, Predicate holds) {
  return function.has_vectors && std::ranges::any_of(function.layout, [&](BlockId id) {
           return function.blocks[id].has_floats && std::ranges::any_of(function.code_of(id), holds);
         });
}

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
    case Op::kFloatMin:
    case Op::kFloatMax:
    case Op::kFloatRank: return kVectorBytes;
    case Op::kFloatWiden: return scalar ? 2 * instruction.size : kVectorBytes;
    case Op::kFloatNarrow: return (scalar ? instruction.size : kVectorBytes) / 2;
    default: return scalar && is_float(instruction.op) ? instruction.size : kVectorBytes;
  }
}

}  // namespace transom::ir
