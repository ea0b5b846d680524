// Sums, products and quotients of finite numbers, before rounding. They are inline for the sake of the quick
// paths.
#pragma once

#include <utility>

#include "loader/x87/rounding.h"

namespace transom::x87 {

// The significand is zero if the two cancel.
inline Wide exact_sum(Finite a, Finite b) {
  if (a.exponent < b.exponent || (a.exponent == b.exponent && a.significand < b.significand)) std::swap(a, b);
  const uint32_t distance = a.exponent - b.exponent;
  const Uint128 larger = join(a.significand, 0);
  const Uint128 smaller = distance < 64 ? join(b.significand >> distance, b.significand << 1 << (63 - distance))
                                        : shift_right_sticky(b.significand, distance - 64);
  if (a.negative != b.negative) return normalize(larger - smaller, a.exponent, a.negative);
  const Uint128 sum = larger + smaller;
  if (high_half(sum) >= a.significand) return {sum, a.exponent, a.negative};
  return {join(kIntegerBit, sum & 1) | sum >> 1, a.exponent + 1, a.negative};
}

inline Wide exact_product(Finite a, Finite b) {
  const Uint128 product = Uint128{a.significand} * b.significand;
  const bool full = (product >> 127) != 0;
  return {full ? product : product << 1, a.exponent + b.exponent + full, a.negative != b.negative};
}

// The bits after a quotient or a root matter only as none, under a half or over it: a tie cannot occur.
inline uint64_t tail(bool inexact, bool over_half) { return (over_half ? kIntegerBit : 0) | (inexact ? 1 : 0); }

inline Wide exact_quotient(Finite a, Finite b) {
  const bool below_one = a.significand < b.significand;
  const Uint128 dividend = below_one ? join(a.significand, 0) : join(a.significand, 0) >> 1;
  const auto [quotient, remainder] = divide_normalized(dividend, b.significand);
  return {join(quotient, tail(remainder != 0, remainder > b.significand - remainder)),
          a.exponent - b.exponent - below_one, a.negative != b.negative};
}

}  // namespace transom::x87
