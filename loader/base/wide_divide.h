// Division of 128 bits by 64, for which AArch64 has no instruction.
#pragma once

#include <bit>
#include <cstdint>

namespace transom {

__extension__ using Uint128 = unsigned __int128;

constexpr Uint128 join(uint64_t high, uint64_t low) { return Uint128{high} << 64 | low; }
constexpr uint64_t high_half(Uint128 value) { return static_cast<uint64_t>(value >> 64); }
constexpr uint64_t low_half(Uint128 value) { return static_cast<uint64_t>(value); }

// The value is not zero.
constexpr int leading_zeros(Uint128 value) {
  return high_half(value) != 0 ? std::countl_zero(high_half(value)) : 64 + std::countl_zero(low_half(value));
}

struct Division {
  uint64_t quotient;
  uint64_t remainder;
};

// Long division in two 32-bit digits. The divisor's top bit is set, and the quotient fits.
constexpr Division divide_normalized(Uint128 dividend, uint64_t divisor) {
  uint64_t remainder = high_half(dividend);
  const auto next_digit = [&](uint64_t brought_down) {
    // The estimate from the divisor's upper half is at most two too large.
    uint64_t digit = remainder / (divisor >> 32);
    const uint64_t excess = digit * (divisor & 0xffff'ffff);
    remainder = (remainder - digit * (divisor >> 32)) << 32 | brought_down;
    if (remainder < excess) {
      const bool twice = excess - remainder > divisor;
      digit -= twice ? 2 : 1;
      remainder += twice ? 2 * divisor : divisor;
    }
    remainder -= excess;
    return digit;
  };
  const uint64_t upper = next_digit(low_half(dividend) >> 32);
  const uint64_t lower = next_digit(low_half(dividend) & 0xffff'ffff);
  return {upper << 32 | lower, remainder};
}

// The divisor is greater than the dividend's upper half.
constexpr Division divide_wide(Uint128 dividend, uint64_t divisor) {
  const int shift = std::countl_zero(divisor);
  const Division scaled = divide_normalized(dividend << shift, divisor << shift);
  return {scaled.quotient, scaled.remainder >> shift};
}

}  // namespace transom
