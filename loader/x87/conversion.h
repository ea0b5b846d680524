// Between the 80-bit format and those of memory operands.
#pragma once

#include "loader/x87/extended.h"
#include "loader/x87/rounding.h"

namespace transom::x87 {

// Conversions inwards are exact and raise nothing: a signalling NaN stays one.

constexpr Extended from_magnitude(bool negative, uint64_t magnitude) {
  if (magnitude == 0) return zero(negative);
  const int shift = std::countl_zero(magnitude);
  return pack(negative, kBias + 63 - shift, magnitude << shift);
}

constexpr Extended from_integer(int64_t value) {
  const auto bits = static_cast<uint64_t>(value);
  return from_magnitude(value < 0, value < 0 ? -bits : bits);
}

constexpr unsigned sign_position(Format format) {
  return format.precision - 1 + std::bit_width(format.infinite_exponent());
}

constexpr Extended from_float(uint64_t bits, Format format) {
  const bool negative = (bits >> sign_position(format) & 1) != 0;
  const uint32_t exponent = bits >> (format.precision - 1) & format.infinite_exponent();
  const uint64_t fraction = bits << (64 - format.precision) & ~kIntegerBit;
  if (exponent == format.infinite_exponent()) return pack(negative, kExponentMask, kIntegerBit | fraction);
  if (exponent != 0) return pack(negative, exponent - format.bias + kBias, kIntegerBit | fraction);
  if (fraction == 0) return zero(negative);
  const int shift = std::countl_zero(fraction);
  return pack(negative, (kBias + 1 - format.bias - shift) | Extended::kWasDenormal, fraction << shift);
}

// Eighteen packed decimal digits, and a sign in bit 79.
Extended from_decimal(Uint128 digits);

// The value has been rounded to the format, or is a zero, an infinity or a NaN.
constexpr uint64_t encode(Extended value, Format format) {
  const uint64_t exponent = value.biased_exponent() & format.infinite_exponent();
  return uint64_t{value.negative()} << sign_position(format) | exponent << (format.precision - 1) |
         (value.significand & ~kIntegerBit) >> (64 - format.precision);
}

uint64_t to_float(Context& context, Extended value, Format format);
// The result is in the low `width` bits.
uint64_t to_integer(Context& context, Extended value, unsigned width, Rounding rounding);
Uint128 to_decimal(Context& context, Extended value);

}  // namespace transom::x87
