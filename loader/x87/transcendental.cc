#include "loader/x87/transcendental.h"

#include <array>

#include "loader/x87/rounding.h"
#include "loader/x87/wide.h"

namespace transom::x87 {
namespace {

constexpr Coefficient kUnit = Uint128{1} << 127;

// 1 / first!, 1 / (first + step)! and so on.
template <size_t kCount>
consteval std::array<Coefficient, kCount> inverse_factorials(unsigned first, unsigned step) {
  std::array<Coefficient, kCount> terms = {};
  for (size_t n = 0; n < kCount; ++n) {
    terms[n] = kUnit;
    for (unsigned factor = 2; factor <= first + n * step; ++factor) terms[n] /= factor;
  }
  return terms;
}

constexpr auto kExponentialTerms = inverse_factorials<22>(1, 1);
constexpr auto kSineTerms = inverse_factorials<11>(1, 2);
constexpr auto kCosineTerms = inverse_factorials<12>(0, 2);
constexpr auto kInverseOddNumbers = [] {
  std::array<Coefficient, 16> terms = {};
  for (size_t n = 0; n < terms.size(); ++n) terms[n] = kUnit / (2 * n + 1);
  return terms;
}();

// Both for |x| < 0.18.
constexpr Wide small_arctangent(const Wide& x) { return x * power_series(kInverseOddNumbers, -(x * x)); }
Wide small_hyperbolic_arctangent(const Wide& x) { return x * power_series(kInverseOddNumbers, x * x); }

// The arctangents of 0, 1/8, ... 1, each from the one before by the addition formula.
constexpr auto kArctangentsOfEighths = [] {
  std::array<Wide, 9> angles = {};
  for (int k = 1; k <= 8; ++k) angles[k] = angles[k - 1] + small_arctangent(widen(8) / widen(64 + k * (k - 1)));
  return angles;
}();

// The processor calls these results inexact even when they are not, and so an underflow when they are tiny.
Extended deliver(Context& context, const Wide& value) {
  const Extended result = round(context, value);
  context.raised |=
      abi::kX87Inexact | (result.is_normal() || result.biased_exponent() != 0 ? 0 : abi::kX87Underflow);
  return result;
}

// An angle as quadrant * pi/2 + rest, with |rest| <= pi/4.
struct ReducedAngle {
  Wide rest;
  uint64_t quadrant;
};

// x87 processors reduce by a pi of 66 bits, which shows in results near its multiples.
ReducedAngle reduce(Finite angle) {
  if (angle.exponent < -1) return {widen(angle), 0};
  constexpr Uint128 kHalfPi = kPi.significand >> 62;  // in units of 2^-65, like `rest`
  Uint128 rest = Uint128{angle.significand} << (angle.exponent + 2);
  uint64_t quadrant = divide_normalized(rest >> 2, low_half(kHalfPi >> 2) + 1).quotient;
  for (rest -= kHalfPi * quadrant; rest >= kHalfPi; rest -= kHalfPi) ++quadrant;
  const bool past_middle = rest > kHalfPi / 2;
  quadrant += past_middle;
  return {normalize(past_middle ? kHalfPi - rest : rest, 127 - 65, past_middle != angle.negative),
          angle.negative ? -quadrant : quadrant};
}

Wide sine_of(const ReducedAngle& angle, uint64_t added_quadrants) {
  const uint64_t quadrant = angle.quadrant + added_quadrants;
  const Wide minus_square = -(angle.rest * angle.rest);
  const Wide value = quadrant & 1 ? power_series(kCosineTerms, minus_square)
                                  : angle.rest * power_series(kSineTerms, minus_square);
  return quadrant & 2 ? -value : value;
}

// The NaN that a circular function gives for this angle, if it has no value.
std::optional<Extended> refuse_angle(Context& context, Extended angle) {
  if (angle.is_infinite()) return context.invalid();
  context.note_denormals(angle);
  return propagate_nan(context, angle);
}

// For 0 < ratio <= 1.
Wide arctangent_of(const Wide& ratio) {
  const auto eighths = static_cast<int32_t>((shift_right(ratio.significand, 123 - ratio.exponent) + 1) / 2);
  if (eighths == 0) return small_arctangent(ratio);
  const Wide anchor = widen(eighths).scaled(-3);
  return kArctangentsOfEighths[eighths] + small_arctangent((ratio - anchor) / (widen(1) + ratio * anchor));
}

// log2(1 + x), for 1 + x between the roots of 1/2 and 2.
Wide log2_near_one(const Wide& x) {
  return small_hyperbolic_arctangent(x / (x + widen(2))) * kLog2OfE.scaled(1);
}

Wide log2_of(const Wide& x) {
  constexpr uint64_t kRootOfTwo = 0xb504'f333'f9de'6484;
  const int32_t power = x.exponent + (high_half(x.significand) > kRootOfTwo);
  const Wide excess = x.scaled(-power) - widen(1);
  return excess.significand == 0 ? widen(power) : widen(power) + log2_near_one(excess);
}

// y times a logarithm of x that is zero or infinite.
Extended times_special(Context& context, Extended x, Extended y, Extended logarithm) {
  const Extended product = multiply(context, y, logarithm);
  if (!product.is_nan()) context.note_denormals(x);
  return product;
}

Extended times_finite(Context& context, Extended x, Extended y, const Wide& logarithm) {
  context.note_denormals(x, y);
  if (y.is_zero() || y.is_infinite()) return logarithm.negative ? y.negated() : y;
  return deliver(context, widen(unpack(y)) * logarithm);
}

}  // namespace

Extended sine(Context& context, Extended angle) {
  if (const auto nan = refuse_angle(context, angle)) return *nan;
  return angle.is_zero() ? angle : deliver(context, sine_of(reduce(unpack(angle)), 0));
}

Extended cosine(Context& context, Extended angle) {
  if (const auto nan = refuse_angle(context, angle)) return *nan;
  return angle.is_zero() ? kOne : deliver(context, sine_of(reduce(unpack(angle)), 1));
}

ResultPair sine_and_cosine(Context& context, Extended angle) {
  const Extended first = sine(context, angle);
  context.raised &= ~abi::kX87C1;
  return {first, cosine(context, angle)};
}

ResultPair tangent_and_one(Context& context, Extended angle) {
  if (const auto nan = refuse_angle(context, angle)) return {*nan, *nan};
  if (angle.is_zero()) return {angle, kOne};
  const ReducedAngle reduced = reduce(unpack(angle));
  return {deliver(context, sine_of(reduced, 0) / sine_of(reduced, 1)), kOne};
}

Extended arctangent(Context& context, Extended x, Extended y) {
  if (const auto nan = propagate_nan(context, x, y)) return *nan;
  context.note_denormals(x, y);
  Wide angle = {};  // of (|x|, |y|)
  if (x.is_infinite() && y.is_infinite()) {
    angle = kPi.scaled(-2);
  } else if (y.is_zero() || x.is_infinite()) {
    if (!x.negative()) return zero(y.negative());
  } else if (x.is_zero() || y.is_infinite()) {
    angle = kPi.scaled(-1);
  } else {
    const Wide run = widen(unpack(x)).magnitude();
    const Wide rise = widen(unpack(y)).magnitude();
    angle = is_smaller(run, rise) ? kPi.scaled(-1) - arctangent_of(run / rise) : arctangent_of(rise / run);
  }
  if (x.negative()) angle = kPi - angle;
  return deliver(context, y.negative() ? -angle : angle);
}

Extended exp2_minus_one(Context& context, Extended x) {
  if (const auto nan = propagate_nan(context, x)) return *nan;
  if (x.is_zero()) return x;
  if (x.is_infinite()) return x.negative() ? kOne.negated() : x;
  context.note_denormals(x);
  const Wide value = widen(unpack(x));
  if (value.exponent >= 0) {
    // At 1 the result is the operand, and beyond the domain the processor leaves it so too.
    const bool is_minus_one = x.negative() && !is_smaller(widen(1), value);
    return deliver(context, is_minus_one ? value.scaled(-1) : value);
  }
  const Wide power = value * kLnOf2;
  return deliver(context, power * power_series(kExponentialTerms, power));
}

Extended scaled_log2(Context& context, Extended x, Extended y) {
  if (const auto nan = propagate_nan(context, x, y)) return *nan;
  if (x.is_zero()) {
    if (y.is_zero()) return context.invalid();
    return y.is_infinite() ? y.negated() : context.zero_divide(!y.negative());
  }
  if (x.negative()) return context.invalid();
  if (x.is_infinite()) return times_special(context, x, y, x);
  const Wide logarithm = log2_of(widen(unpack(x)));
  return logarithm.significand == 0 ? times_special(context, x, y, zero(false))
                                    : times_finite(context, x, y, logarithm);
}

Extended scaled_log2_of_successor(Context& context, Extended x, Extended y) {
  if (const auto nan = propagate_nan(context, x, y)) return *nan;
  if (x.is_infinite() && x.negative()) return context.invalid();
  if (x.is_zero() || x.is_infinite()) return times_special(context, x, y, x);
  const Wide value = widen(unpack(x));
  if (value.exponent < -2) return times_finite(context, x, y, log2_near_one(value));
  if (value.exponent < 0 || !value.negative) return times_finite(context, x, y, log2_of(value + widen(1)));
  // From -1 down there is no logarithm, and the processor answers with the operand.
  context.note_denormals(y);
  return y.is_zero() || y.is_infinite() ? y.negated() : deliver(context, value);
}

}  // namespace transom::x87
