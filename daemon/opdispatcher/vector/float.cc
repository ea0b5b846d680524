// Floating-point arithmetic and comparisons.
#include "daemon/opdispatcher/vector/vectors.h"

namespace transom::opdispatcher::vector {
namespace {

using ir::kNegateEven;
using ir::kNegateLast;
using ir::kNegateOdd;
using ir::kNegateProduct;
using ir::kScalar;

// An op on all lanes or on the lowest, as the row says.
Value float_op(Vectors& v, Op op, std::array<Value, 3> args, unsigned options = 0, uint64_t imm = 0) {
  return v.emit(op, v.size, args, (v.row.options & kScalar) | options, imm);
}

// A root has the sign of its argument, even as a NaN.
Value with_sign_of(Vectors& v, Value argument, Value root) {
  const uint64_t sign = ir::sign_bit(v.size);
  const Value signs = (v.row.options & kScalar) != 0 ? v.constant({sign, 0}) : v.splat(v.size, sign);
  return v(kVSelect, {signs, argument, root});
}

// What the host can compare in place of the operands.
Pair comparable(Vectors& v, Value a, Value b, bool signals) {
  if (!v.d.is_slow_path()) return {a, b};
  const unsigned options = signals ? ir::kSignals : 0;
  return {float_op(v, kFloatRank, {a, b}, options), float_op(v, kFloatRank, {b, a}, options)};
}

Value without_denormals(Vectors& v, Value singles) {
  const Value tiny = v(kVEqual, {v(kVShr, {v(kVAdd, {singles, singles})}, 24), v.zero()});
  return v(kVAndNot, {singles, v(kVShr, {tiny}, 1)});
}

// Better than the estimates that x86 promises. Like them it knows no denormals and raises no flag.
Value reciprocal(Vectors& v, Value /*a*/, Value b) {
  constexpr uint32_t kOne = 0x3f80'0000;
  const Value status = v.emit(kReadFloatStatus, 8, {});
  Value divisor = without_denormals(v, b);
  if (v.row.op == kFloatSqrt) divisor = float_op(v, kFloatSqrt, {divisor}, ir::kUnchecked);
  const Value quotient = float_op(v, kFloatDiv, {v.splat(4, kOne), divisor}, ir::kUnchecked);
  v.emit(kWriteFloatStatus, 8, {status});
  return v.row.op == kFloatSqrt ? with_sign_of(v, b, quotient) : without_denormals(v, quotient);
}

Value round(Vectors& v, Value /*a*/, Value b) {
  const auto round_by = [&](ir::Rounding rounding) {
    return float_op(v, kFloatRound, {b}, 0, static_cast<uint64_t>(rounding));
  };
  const bool current = (v.immediate() & 4) != 0;
  if ((v.immediate() & 8) == 0) {
    const Value flagged = round_by(ir::Rounding::kCurrentInexact);
    if (current) return flagged;
  }
  return round_by(current ? ir::Rounding::kCurrent : ir::Rounding(v.immediate() & 3));
}

// The low four bits of a predicate, where the outcome for unordered lanes is false.
enum Relation : uint8_t {
  kEqual = 0,
  kLess = 1,
  kLessOrEqual = 2,
  kOrdered = 7,
  kNever = 11,
  kUnequal = 12,
  kGreaterOrEqual = 13,
  kGreater = 14,
};

Value ordered(Vectors& v, Value a, Value b, bool signals) {
  const Op op = signals ? kFloatNotLess : kFloatEqual;
  if (!includes(v.d.variant().level, abi::FeatureLevel::kV87))
    return v(kVAnd, {float_op(v, op, {a, a}), float_op(v, op, {b, b})});
  // This host reports denormals, and one that faces a NaN must not be reported.
  float_op(v, op, {a, b});
  const Value infinity = v.splat(v.size, v.size == 4 ? 0xffULL << 24 : 0x7ffULL << 53);
  const auto is_nan = [&](Value lanes) { return v(kVAbove, {v(kVAdd, {lanes, lanes}), infinity}); };
  return v.complement(v(kVOr, {is_nan(a), is_nan(b)}));
}

Value holds(Vectors& v, Relation relation, Value a, Value b, bool signals) {
  switch (relation) {
    case kEqual:
      if (signals) ordered(v, a, b, signals);
      return float_op(v, kFloatEqual, {a, b});
    case kOrdered: return ordered(v, a, b, signals);
    case kNever: ordered(v, a, b, signals); return v.zero();
    case kUnequal: return v(kVAndNot, {ordered(v, a, b, signals), float_op(v, kFloatEqual, {a, b})});
    case kLess: return holds(v, kGreater, b, a, signals);
    case kLessOrEqual: return holds(v, kGreaterOrEqual, b, a, signals);
    default: break;
  }
  const Op op = relation == kGreater ? kFloatGreater : kFloatNotLess;
  if (signals) return float_op(v, op, {a, b});
  const Value numbers = ordered(v, a, b, signals);
  return v(kVAnd, {numbers, float_op(v, op, {v(kVAnd, {a, numbers}), v(kVAnd, {b, numbers})})});
}

// Bit 2 of a predicate negates it, and bit 4 reverses whether a quiet NaN is invalid.
Value compare(Vectors& v, Value a, Value b) {
  constexpr uint16_t kTrueIfUnordered = 0x8778;
  const unsigned predicate = v.immediate() & (v.d.instruction().vex ? 31 : 7);
  const bool signals = ((predicate ^ predicate >> 1 ^ predicate >> 4) & 1) != 0;
  const unsigned relation = predicate & 15;
  const auto [left, right] = comparable(v, a, b, signals);
  if ((kTrueIfUnordered >> relation & 1) == 0) return holds(v, Relation(relation), left, right, signals);
  return v.complement(holds(v, Relation(relation ^ 4), left, right, signals));
}

void compare_to_flags(Vectors& v) {
  const Value b = v.read(v.d.operand(1));
  const bool signals = (v.row.options & ir::kSignals) != 0;
  const auto [left, right] = comparable(v, v.read(v.d.operand(0)), b, signals);
  v.conclude();
  v.d.store_flags(ir::kAllFlags, v(kCompareFloat, {left, right}, signals ? 1 : 0));
}

// Each step raises its exceptions before the next.
void dot_product(Vectors& v) {
  const Pair b = v.read_halves(v.second());
  const Pair a = v.read_halves(v.first());
  const Value zero = v.zero();
  const unsigned inputs = v.immediate() >> 4;
  Pair sums = v.each_half([&](unsigned half) {
    return v(kFloatMul, {v.blend(v.size, {zero, a[half]}, inputs), v.blend(v.size, {zero, b[half]}, inputs)});
  });
  for (unsigned step = 1; step < v.lanes(); step *= 2) {
    v.conclude();
    sums = v.each_half([&](unsigned half) {
      return v(kFloatAdd, {sums[half], v.shuffle(v.size, {sums[half]}, [&](unsigned i) { return i ^ step; })});
    });
  }
  v.write(v.each_half([&](unsigned half) { return v.blend(v.size, {zero, sums[half]}, v.immediate()); }));
}

void fused_multiply_add(Vectors& v) {
  // The operands that are the two factors and the addend, for the opcodes 0x9_, 0xa_ and 0xb_.
  constexpr uint8_t kOrders[][3] = {{0, 2, 1}, {1, 0, 2}, {1, 2, 0}};
  const auto& order = kOrders[(v.d.instruction().opcode >> 4) - 9];
  const bool is_scalar = (v.row.options & kScalar) != 0;
  std::array<Pair, 3> sources;
  for (unsigned i = 0; i < 3; ++i) {
    sources[i] = v.read_halves(v.d.operand(order[i]));
  }
  const Pair result = v.each_half([&](unsigned half) {
    return v(kFloatMulAdd, {sources[0][half], sources[1][half], sources[2][half]}, v.row.options);
  });
  is_scalar ? v.write_scalar(result[0], v.size, v.read(v.destination())) : v.write(result);
}

// clang-format off
#define PACKED(name, define, op, options) \
  {BOTH(name##PS), define, 4, op, options}, {BOTH(name##PD), define, 8, op, options}
#define ALL_SHAPES(name, form, kernel, op, options) \
  PACKED(name, form<kernel>, op, options), \
  {BOTH(name##SS), scalar<kernel>, 4, op, kScalar | (options)}, \
  {BOTH(name##SD), scalar<kernel>, 8, op, kScalar | (options)}
#define FUSED_ORDERS(name, shape, size, options) \
  {ONLY(name##132##shape), fused_multiply_add, size, kNop, options}, \
  {ONLY(name##213##shape), fused_multiply_add, size, kNop, options}, \
  {ONLY(name##231##shape), fused_multiply_add, size, kNop, options}
#define FUSED_PACKED(name, options) FUSED_ORDERS(name, PS, 4, options), FUSED_ORDERS(name, PD, 8, options)
#define FUSED(name, options) \
  FUSED_PACKED(name, options), \
  FUSED_ORDERS(name, SS, 4, kScalar | (options)), FUSED_ORDERS(name, SD, 8, kScalar | (options))
// clang-format on

constexpr Row kRows[] = {
    ALL_SHAPES(ADD, binary, op_of_two, kFloatAdd, 0),
    ALL_SHAPES(SUB, binary, op_of_two, kFloatAdd, kNegateLast),
    ALL_SHAPES(MUL, binary, op_of_two, kFloatMul, 0),
    ALL_SHAPES(DIV, binary, op_of_two, kFloatDiv, 0),
    ALL_SHAPES(MIN, binary, op_of_two, kFloatMin, 0),
    ALL_SHAPES(MAX, binary, op_of_two, kFloatMax, 0),
    ALL_SHAPES(CMP, binary, compare, kNop, 0),
    ALL_SHAPES(SQRT, unary, op_of_one, kFloatSqrt, 0),
    ALL_SHAPES(ROUND, unary, round, kNop, 0),
    PACKED(ADDSUB, binary<op_of_two>, kFloatAdd, kNegateEven),
    PACKED(HADD, binary<op_of_neighbours>, kFloatAdd, 0),
    PACKED(HSUB, binary<op_of_neighbours>, kFloatAdd, kNegateLast),
    PACKED(DP, dot_product, kNop, 0),

    FUSED(VFMADD, 0),
    FUSED(VFMSUB, kNegateLast),
    FUSED(VFNMADD, kNegateProduct),
    FUSED(VFNMSUB, kNegateProduct | kNegateLast),
    FUSED_PACKED(VFMADDSUB, kNegateEven),
    FUSED_PACKED(VFMSUBADD, kNegateOdd),

    {BOTH(RCPPS), unary<reciprocal>, 4},
    {BOTH(RCPSS), scalar<reciprocal>, 4, kNop, kScalar},
    {BOTH(RSQRTPS), unary<reciprocal>, 4, kFloatSqrt},
    {BOTH(RSQRTSS), scalar<reciprocal>, 4, kFloatSqrt, kScalar},
    {BOTH(UCOMISS), compare_to_flags, 4, kNop, kScalar},
    {BOTH(UCOMISD), compare_to_flags, 8, kNop, kScalar},
    {BOTH(COMISS), compare_to_flags, 4, kNop, kScalar | ir::kSignals},
    {BOTH(COMISD), compare_to_flags, 8, kNop, kScalar | ir::kSignals},
};

}  // namespace

std::span<const Row> float_rows() { return kRows; }

}  // namespace transom::opdispatcher::vector
