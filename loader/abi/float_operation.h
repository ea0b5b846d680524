// The parameter of the helper that does SSE arithmetic in software.
#pragma once

#include <bit>
#include <cstdint>

namespace transom::abi {

struct FloatOperation {
  enum Kind : uint16_t { kAdd, kMultiply, kDivide, kMultiplyAdd, kNarrow };
  static constexpr uint16_t kCurrentRounding = 4;

  Kind kind : 3 = kAdd;
  uint16_t is_double : 1 = 0;
  uint16_t is_scalar : 1 = 0;
  uint16_t negate_product : 1 = 0;
  uint16_t negate_even : 1 = 0;  // lanes of the addend
  uint16_t negate_odd : 1 = 0;
  uint16_t rounding : 8 = kCurrentRounding;  // or one of MXCSR's

  static FloatOperation from_parameter(uint16_t parameter) { return std::bit_cast<FloatOperation>(parameter); }
  [[nodiscard]] uint16_t parameter() const { return std::bit_cast<uint16_t>(*this); }
};

}  // namespace transom::abi
