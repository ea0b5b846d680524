// Turns an exact result into one that a format can hold, raising inexact, underflow, overflow and C1.
#pragma once

#include "loader/helpers/wide_divide.h"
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

// Rounds significand * 2^(exponent - 127), whose top bit is set. The result's exponent has the format's bias,
// and its significand is aligned to the left.
Extended round(Context& context, bool negative, int32_t exponent, Uint128 significand, Format format);

inline Extended round(Context& context, Finite value, Format format = kExtended) {
  return round(context, value.negative, value.exponent, join(value.significand, 0), format);
}

// As round(), to the precision that the control word selects. The default mode stays inline.
inline Extended round_result(Context& context, bool negative, int32_t exponent, Uint128 significand) {
  const uint64_t kept = high_half(significand);
  const uint64_t dropped = low_half(significand);
  const uint32_t biased = exponent + kBias;
  if ((context.control & 0xf00) == 0x300 && biased - 1 < kExponentMask - 1 && kept != UINT64_MAX) [[likely]] {
    const bool away = rounds_away(Rounding::kNearest, negative, kept, dropped);
    context.raised |= (dropped != 0 ? abi::kX87Inexact : 0) | (away ? abi::kX87C1 : 0);
    return pack(negative, biased, kept + away);
  }
  const uint32_t selector = context.control >> 8 & 3;
  const Format precision = selector == 0 ? kSingle : selector == 2 ? kDouble : kExtended;
  return round(context, negative, exponent, significand, {precision.precision, kBias});
}

// The magnitude of a value below 2^64, rounded to an integer.
uint64_t round_magnitude(Context& context, Finite value, Rounding rounding);

}  // namespace transom::x87
