// Division of 128 bits by 64, for which AArch64 has no instruction.
#pragma once

#include <bit>
#include <cstdint>

#include "loader/abi/long_arithmetic.h"

namespace transom {

__extension__ using Uint128 = unsigned __int128;

constexpr Uint128 join(uint64_t high, uint64_t low) { return Uint128{high} << 64 | low; }
constexpr uint64_t high_half(Uint128 value) { return static_cast<uint64_t>(value >> 64); }
constexpr uint64_t low_half(Uint128 value) { return static_cast<uint64_t>(value); }

// The value is not zero.
constexpr int leading_zeros(Uint128 value) {
  return high_half(value) != 0 ? std::countl_zero(high_half(value)) : 64 + std::countl_zero(low_half(value));
}

using Division = abi::Division<uint64_t>;

// The divisor's top bit is set, and the quotient fits.
constexpr Division divide_normalized(Uint128 dividend, uint64_t divisor) {
  return abi::divide_normalized({high_half(dividend), low_half(dividend)}, divisor);
}

// The divisor is greater than the dividend's upper half.
constexpr Division divide_wide(Uint128 dividend, uint64_t divisor) {
  return abi::divide_long({high_half(dividend), low_half(dividend)}, divisor);
}

}  // namespace transom
