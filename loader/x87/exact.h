// Sums, products and quotients of finite numbers, before rounding. They are inline for the sake of the quick
// paths.
#pragma once

#include <utility>

#include "loader/abi/long_arithmetic.h"
#include "loader/x87/rounding.h"

namespace transom::x87 {

constexpr Wide scaled(const abi::Unrounded<uint64_t>& result, int32_t exponent, bool negative) {
  return {join(result.significand.high, result.significand.low), exponent - static_cast<int32_t>(result.shift),
          negative};
}

// The significand is zero if the two cancel.
inline Wide exact_sum(Finite a, Finite b) {
  if (a.exponent < b.exponent || (a.exponent == b.exponent && a.significand < b.significand)) std::swap(a, b);
  return scaled(abi::add_significands<uint64_t>(a.significand, b.significand, a.exponent - b.exponent,
                                                a.negative != b.negative ? UINT64_MAX : 0),
                a.exponent + 1, a.negative);
}

inline Wide exact_product(Finite a, Finite b) {
  return scaled(abi::multiply_significands(a.significand, b.significand), a.exponent + b.exponent + 1,
                a.negative != b.negative);
}

inline Wide exact_quotient(Finite a, Finite b) {
  return scaled(abi::divide_significands(a.significand, b.significand), a.exponent - b.exponent,
                a.negative != b.negative);
}

}  // namespace transom::x87
