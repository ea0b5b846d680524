// Floating point with 128-bit significands, the working precision of the transcendental functions. Operations
// truncate, and lose at most a few of the last bits.
#pragma once

#include <span>
#include <utility>

#include "loader/base/wide_divide.h"
#include "loader/x87/extended.h"

namespace transom::x87 {

constexpr Wide widen(int32_t value) { return normalize(value < 0 ? -value : value, 127, value < 0); }

// Neither is zero.
constexpr bool is_smaller(const Wide& a, const Wide& b) {
  return a.exponent != b.exponent ? a.exponent < b.exponent : a.significand < b.significand;
}

constexpr Uint128 shift_right(Uint128 value, uint32_t count) { return count < 128 ? value >> count : 0; }

constexpr Uint128 multiply_high(Uint128 a, Uint128 b) {
  return Uint128{high_half(a)} * high_half(b) + high_half(Uint128{high_half(a)} * low_half(b)) +
         high_half(Uint128{low_half(a)} * high_half(b));
}

[[gnu::noinline]] constexpr Wide operator+(const Wide& a, const Wide& b) {
  if (a.significand == 0) return b;
  if (b.significand == 0) return a;
  const bool swapped = is_smaller(a, b);
  const Wide& larger = swapped ? b : a;
  const Wide& smaller = swapped ? a : b;
  const Uint128 first = larger.significand >> 1;
  const Uint128 second = shift_right(smaller.significand, larger.exponent - smaller.exponent + 1);
  return normalize(a.negative == b.negative ? first + second : first - second, larger.exponent + 1,
                   larger.negative);
}

constexpr Wide operator-(const Wide& a, const Wide& b) { return a + -b; }

[[gnu::noinline]] constexpr Wide operator*(const Wide& a, const Wide& b) {
  return normalize(multiply_high(a.significand, b.significand), a.exponent + b.exponent + 1,
                   a.negative != b.negative);
}

[[gnu::noinline]] constexpr Wide operator/(const Wide& a, const Wide& b) {
  const auto estimate = [&b](const Wide& dividend) {
    return normalize(divide_normalized(dividend.significand >> 1, high_half(b.significand)).quotient,
                     dividend.exponent - b.exponent + 64, dividend.negative != b.negative);
  };
  const Wide first = estimate(a);
  return first + estimate(a - first * b);
}

// A coefficient, in fixed point with 127 bits of fraction.
using Coefficient = Uint128;

// The sum of coefficients[n] * x^n, for |x| < 1 and coefficients that fall.
[[gnu::noinline]] constexpr Wide power_series(std::span<const Coefficient> coefficients, const Wide& x) {
  // However small x is, it leaves a trace for directed rounding to see.
  const Uint128 fraction = shift_right(x.significand, -1 - x.exponent) | Uint128{1} << 16;
  Uint128 sum = 0;
  for (size_t n = coefficients.size(); n-- > 0;) {
    const Uint128 product = multiply_high(sum, fraction);
    sum = x.negative ? coefficients[n] - product : coefficients[n] + product;
  }
  return normalize(sum, 0);
}

inline constexpr Wide kPi = {join(0xc90f'daa2'2168'c234, 0xc4c6'628b'80dc'1cd1), 1};
inline constexpr Wide kLnOf2 = {join(0xb172'17f7'd1cf'79ab, 0xc9e3'b398'03f2'f6af), -1};
inline constexpr Wide kLog2OfE = {join(0xb8aa'3b29'5c17'f0bb, 0xbe87'fed0'691d'3e88), 0};
inline constexpr Wide kLog2Of10 = {join(0xd49a'784b'cd1b'8afe, 0x492b'f6ff'4daf'db4c), 1};
inline constexpr Wide kLog10Of2 = {join(0x9a20'9a84'fbcf'f798, 0x8f89'59ac'0b7c'9178), -2};

}  // namespace transom::x87
