// Which numbers fit which AArch64 instructions.
#pragma once

#include <cstdint>

namespace transom::aarch64 {

constexpr bool is_arithmetic_immediate(uint64_t number) {
  return number < 0x1000 || (number & ~uint64_t{0xfff000}) == 0;
}

// A rotated run of ones, repeated to fill the register.
bool is_logical_immediate(uint64_t number, unsigned size);

// Whether it takes more than one instruction to make.
bool is_long_constant(uint64_t number);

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
