#include "loader/x87/conversion.h"

namespace transom::x87 {
namespace {

constexpr int kDecimalDigits = 18;
constexpr uint64_t kLargestDecimal = 999'999'999'999'999'999;
constexpr unsigned kDecimalSign = 79;

// The rounded magnitude; or nothing, and only an invalid operation raised, if it is over the limit.
std::optional<uint64_t> bounded_magnitude(Context& context, Extended value, Rounding rounding, uint64_t limit) {
  if (value.is_zero()) return 0;
  if (!value.is_unsupported() && value.biased_exponent() <= kBias + 63) {
    Context attempt = context;
    const uint64_t magnitude = round_magnitude(attempt, unpack(value), rounding);
    if (magnitude <= limit) {
      context = attempt;
      return magnitude;
    }
  }
  context.invalid();
  return std::nullopt;
}

}  // namespace

Extended from_decimal(Uint128 digits) {
  uint64_t magnitude = 0;
  for (int i = kDecimalDigits - 1; i >= 0; --i) magnitude = magnitude * 10 + (low_half(digits >> 4 * i) & 15);
  return from_magnitude((digits >> kDecimalSign & 1) != 0, magnitude);
}

uint64_t to_float(Context& context, Extended value, Format format) {
  if (value.is_normal() || value.is_denormal()) {
    value = round(context, widen(unpack(value)), format);
  } else {
    value = propagate_nan(context, value).value_or(value);
  }
  return encode(value, format);
}

uint64_t to_integer(Context& context, Extended value, unsigned width, Rounding rounding) {
  const uint64_t indefinite = uint64_t{1} << (width - 1);
  const auto magnitude = bounded_magnitude(context, value, rounding, indefinite - !value.negative());
  if (!magnitude) return indefinite;
  return value.negative() ? -*magnitude : *magnitude;
}

Uint128 to_decimal(Context& context, Extended value) {
  const auto magnitude = bounded_magnitude(context, value, context.rounding(), kLargestDecimal);
  if (!magnitude) return join(kIndefinite.head, kIndefinite.significand);
  Uint128 digits = Uint128{value.negative()} << kDecimalSign;
  for (uint64_t rest = *magnitude, at = 0; rest != 0; rest /= 10, at += 4) digits |= Uint128{rest % 10} << at;
  return digits;
}

}  // namespace transom::x87
