// Turns an exact result into one that a format can hold, raising inexact, underflow, overflow and C1.
#pragma once

#include "loader/base/wide_divide.h"
#include "loader/x87/extended.h"

namespace transom::x87 {

struct Format {
  uint16_t precision;  // in bits, the integer bit included
  uint16_t bias;

  [[nodiscard]] constexpr uint32_t infinite_exponent() const { return 2U * bias + 1; }
};

inline constexpr Format kSingle = {24, 0x7f};
inline constexpr Format kDouble = {53, 0x3ff};
inline constexpr Format kExtended = {64, kBias};

// Whatever is shifted out leaves its mark in the lowest bit.
constexpr Uint128 shift_right_sticky(Uint128 value, uint32_t count) {
  if (count >= 128) return value != 0;
  const Uint128 kept = value >> count;
  return kept | ((kept << count) != value);
}

// Whether `kept` has to grow by one, given the fraction `dropped` / 2^64 that follows it.
constexpr bool rounds_away(Rounding rounding, bool negative, uint64_t kept, uint64_t dropped) {
  if (rounding == Rounding::kNearest) return (dropped | (kept & 1)) > kIntegerBit;
  return dropped != 0 && rounding == (negative ? Rounding::kDown : Rounding::kUp);
}

// The value is not zero. The result's exponent has the format's bias, and its significand is aligned to the
// left.
Extended round(Context& context, const Wide& value, Format format = kExtended);

// As round(), to the precision that the control word selects.
Extended round_result(Context& context, const Wide& value);

// Whether rounding to the nearest is sure to give a normal number with the same exponent.
constexpr bool rounds_plainly(const Wide& value, Format format) {
  const uint64_t kept = high_half(value.significand) >> (64 - format.precision);
  return static_cast<uint32_t>(value.exponent + format.bias - 1) < format.infinite_exponent() - 1 &&
         (kept + 1) >> (format.precision - 1) == 1;
}

// Keeps `precision` bits, raising inexact and C1. A carry out of the top leaves zero.
inline uint64_t round_significand(uint32_t& raised, Rounding rounding, bool negative, Uint128 significand,
                                  unsigned precision) {
  const unsigned unused = 64 - precision;
  const uint64_t kept = high_half(significand) >> unused;
  const uint64_t dropped = low_half(significand >> unused) | (unused != 0 && low_half(significand) != 0);
  const bool away = rounds_away(rounding, negative, kept, dropped);
  raised |= (dropped != 0 ? abi::kX87Inexact : 0U) | (away ? abi::kX87C1 : 0U);
  return (kept + away) << unused;
}

// round() for a value that rounds plainly, in a plain context.
inline Extended round_plainly(Context& context, const Wide& value, Format format) {
  return pack(value.negative, value.exponent + format.bias,
              round_significand(context.raised, Rounding::kNearest, value.negative, value.significand,
                                format.precision));
}

// The magnitude of a value below 2^64, rounded to an integer.
inline uint64_t round_magnitude(Context& context, Finite value, Rounding rounding) {
  const Uint128 fixed = value.exponent >= 0 ? Uint128{value.significand} << 1 << (value.exponent & 63)
                                            : shift_right_sticky(value.significand, -1 - value.exponent);
  return round_significand(context.raised, rounding, value.negative, fixed, 64);
}

}  // namespace transom::x87
