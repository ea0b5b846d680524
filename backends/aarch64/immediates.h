// Which numbers fit which AArch64 instructions.
#pragma once

#include <bit>
#include <cstdint>

namespace transom::aarch64 {

constexpr bool is_arithmetic_immediate(uint64_t number) {
  return number < 0x1000 || (number & ~uint64_t{0xfff000}) == 0;
}

// A rotated run of ones, repeated to fill the register.
constexpr bool is_logical_immediate(uint64_t number, unsigned size) {
  if (size == 4) number = (number & 0xffffffff) * 0x1'0000'0001;
  if (number == 0 || ~number == 0) return false;
  const int runs = std::popcount(number & ~std::rotl(number, 1));
  return std::has_single_bit(static_cast<unsigned>(runs)) && std::rotl(number, 64 / runs) == number;
}

// Whether it takes more than one instruction to make.
constexpr bool is_long_constant(uint64_t number) {
  const auto is_one_half = [](uint64_t bits) {
    return bits == 0 || bits >> (std::countr_zero(bits) & ~15) <= 0xffff;
  };
  const unsigned size = number >> 32 == 0 ? 4 : 8;
  return !is_one_half(number) && !is_one_half(size == 4 ? number ^ 0xffffffff : ~number) &&
         !is_logical_immediate(number, size);
}

constexpr bool is_unscaled_offset(int64_t offset) { return offset >= -256 && offset < 256; }

constexpr bool is_scaled_offset(int64_t offset, unsigned size) {
  return (offset & ~(int64_t{0xfff} * size)) == 0;
}

constexpr bool is_access_offset(int64_t offset, unsigned size) {
  return is_scaled_offset(offset, size) || is_unscaled_offset(offset);
}

constexpr bool is_pair_offset(int64_t offset, unsigned size) {
  return (offset & (size - 1)) == 0 && offset >= int64_t{-64} * size && offset < int64_t{64} * size;
}

}  // namespace transom::aarch64
