#include "loader/x87/arithmetic.h"

#include <algorithm>

#include "loader/x87/conversion.h"
#include "loader/x87/exact.h"

namespace transom::x87 {
namespace {

Extended add_or_subtract(Context& context, Extended a, Extended b, bool subtracting) {
  if (const auto nan = propagate_nan(context, a, b)) return *nan;
  if (subtracting) b = b.negated();
  const bool opposite = a.negative() != b.negative();
  if (a.is_infinite() && b.is_infinite() && opposite) return context.invalid();
  context.note_denormals(a, b);
  if (a.is_infinite()) return a;
  if (b.is_infinite()) return b;
  if (a.is_zero() && b.is_zero()) return opposite ? zero(context.rounding() == Rounding::kDown) : a;
  if (a.is_zero() || b.is_zero()) return round_result(context, widen(unpack(a.is_zero() ? b : a)));
  const Wide sum = exact_sum(unpack(a), unpack(b));
  return sum.significand == 0 ? zero(context.rounding() == Rounding::kDown) : round_result(context, sum);
}

// The floor of the root of a number of at least 2^126.
uint64_t integer_root(Uint128 square) {
  // Newton's method from above gives the upper half, and one more step in wider arithmetic the lower.
  const uint64_t top = high_half(square);
  uint64_t upper = (top >> 33) + (uint64_t{1} << 31);
  for (int i = 0; i < 4; ++i) upper = (upper + top / upper) / 2;
  upper = std::min<uint64_t>(upper, UINT32_MAX);
  if (upper * upper > top) --upper;
  const uint64_t lower = ((top - upper * upper) << 31 | low_half(square) >> 33) / upper;
  const uint64_t root = upper << 32 | std::min<uint64_t>(lower, UINT32_MAX);
  return Uint128{root} * root > square ? root - 1 : root;
}

Extended remainder_finite(Context& context, Finite a, Finite b, bool to_nearest) {
  int32_t distance = a.exponent - b.exponent;
  const bool partial = distance >= 64;
  if (partial) distance = 32 + distance % 32;

  Division division = {0, a.significand};
  int32_t exponent = a.exponent;
  if (distance >= 0) {
    division = divide_normalized(Uint128{a.significand} << distance, b.significand);
    exponent -= distance;
  }
  auto [quotient, rest] = division;
  if (to_nearest && !partial) {
    // At a distance of -1 the divisor is twice b's significand, in the remainder's units.
    const Uint128 complement = (Uint128{b.significand} << (distance < 0 ? 1 : 0)) - rest;
    if (distance >= -1 && (rest > complement || (rest == complement && (quotient & 1) != 0))) {
      rest = low_half(complement);
      a.negative = !a.negative;
      ++quotient;
    }
  }
  context.raised |= partial ? abi::kX87C2
                            : (quotient & 1 ? abi::kX87C1 : 0) | (quotient & 2 ? abi::kX87C3 : 0) |
                                  (quotient & 4 ? abi::kX87C0 : 0);
  if (rest == 0) return zero(a.negative);
  return round(context, normalize(join(rest, 0), exponent, a.negative));
}

// A finite value that an operation leaves as it is; only a pseudo-denormal changes its encoding.
Extended unchanged(Context& context, Extended a) { return a.is_zero() ? a : round(context, widen(unpack(a))); }

Extended remainder(Context& context, Extended a, Extended b, bool to_nearest) {
  if (const auto nan = propagate_nan(context, a, b)) return *nan;
  if (a.is_infinite() || b.is_zero()) return context.invalid();
  context.note_denormals(a, b);
  if (a.is_zero() || b.is_infinite()) return unchanged(context, a);
  return remainder_finite(context, unpack(a), unpack(b), to_nearest);
}

}  // namespace

Extended add(Context& context, Extended a, Extended b) { return add_or_subtract(context, a, b, false); }

Extended subtract(Context& context, Extended a, Extended b) { return add_or_subtract(context, a, b, true); }

Extended multiply(Context& context, Extended a, Extended b) {
  if (const auto nan = propagate_nan(context, a, b)) return *nan;
  const bool has_infinity = a.is_infinite() || b.is_infinite();
  const bool has_zero = a.is_zero() || b.is_zero();
  if (has_infinity && has_zero) return context.invalid();
  context.note_denormals(a, b);
  if (has_infinity) return infinity(a.negative() != b.negative());
  if (has_zero) return zero(a.negative() != b.negative());
  return round_result(context, exact_product(unpack(a), unpack(b)));
}

Extended divide(Context& context, Extended a, Extended b) {
  if (const auto nan = propagate_nan(context, a, b)) return *nan;
  const bool negative = a.negative() != b.negative();
  if ((a.is_infinite() && b.is_infinite()) || (a.is_zero() && b.is_zero())) return context.invalid();
  if (b.is_zero() && !a.is_infinite()) return context.zero_divide(negative);
  context.note_denormals(a, b);
  if (a.is_infinite()) return infinity(negative);
  if (a.is_zero() || b.is_infinite()) return zero(negative);
  return round_result(context, exact_quotient(unpack(a), unpack(b)));
}

Extended square_root(Context& context, Extended a) {
  if (!a.is_normal() || a.negative()) {
    if (const auto nan = propagate_nan(context, a)) return *nan;
    if (a.is_zero()) return a;
    if (a.negative()) return context.invalid();
    if (a.is_infinite()) return a;
    context.note_denormals(a);
  }
  return round_result(context, exact_root(unpack(a)));
}

Wide exact_root(Finite value) {
  const Uint128 square = join(value.significand, 0) >> (value.exponent & 1 ? 0 : 1);
  const uint64_t root = integer_root(square);
  const Uint128 rest = square - Uint128{root} * root;
  // What follows a root matters only as none, under a half or over it: a tie cannot occur.
  return {join(root, rest > root ? UINT64_MAX : rest != 0), value.exponent >> 1};
}

Extended round_to_integer(Context& context, Extended a) {
  if (const auto nan = propagate_nan(context, a)) return *nan;
  if (a.is_zero() || a.biased_exponent() >= kBias + 63) return a;
  context.note_denormals(a);
  return from_magnitude(a.negative(), round_magnitude(context, unpack(a), context.rounding()));
}

Extended scale(Context& context, Extended a, Extended b) {
  if (const auto nan = propagate_nan(context, a, b)) return *nan;
  if (b.is_infinite() && (b.negative() ? a.is_infinite() : a.is_zero())) return context.invalid();
  context.note_denormals(a, b);
  if (a.is_zero() || a.is_infinite()) return a;
  if (b.is_infinite()) return b.negative() ? zero(a.negative()) : infinity(a.negative());
  Finite value = unpack(a);
  if (b.biased_exponent() >= kBias) {
    // Anything from 2^20 up is far out of range either way.
    const auto steps = static_cast<int32_t>(b.significand >> (63 - std::min(unpack_normal(b).exponent, 20)));
    value.exponent += b.negative() ? -steps : steps;
  }
  return round(context, widen(value));
}

Extended truncated_remainder(Context& context, Extended a, Extended b) {
  return remainder(context, a, b, false);
}

Extended nearest_remainder(Context& context, Extended a, Extended b) { return remainder(context, a, b, true); }

ResultPair extract(Context& context, Extended a) {
  if (const auto nan = propagate_nan(context, a)) return {*nan, *nan};
  if (a.is_zero()) return {context.zero_divide(true), a};
  if (a.is_infinite()) return {infinity(false), a};
  context.note_denormals(a);
  const Finite value = unpack(a);
  return {from_integer(value.exponent), pack(value.negative, kBias, value.significand)};
}

Relation compare(Context& context, Extended a, Extended b, Comparison kind) {
  if (propagate_nan(context, a, b)) {
    if (kind == Comparison::kSignalling) context.invalid();
    return Relation::kUnordered;
  }
  context.note_denormals(a, b);
  if (a.is_zero() && b.is_zero()) return Relation::kEqual;
  // Denormals, pseudo-denormals included, share the scale of exponent 1.
  const auto rescaled = [](Extended value) {
    return pack(value.negative(), std::max(value.biased_exponent(), 1U), value.significand);
  };
  return compare_encodings(rescaled(a), rescaled(b));
}

}  // namespace transom::x87
