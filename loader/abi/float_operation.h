// The parameter of the helper that does SSE arithmetic in software.
#pragma once

#include <bit>
#include <cstdint>

namespace transom::abi {

struct FloatOperation {
  // As the IR's ops of these names.
  enum Kind : uint16_t {
    kAdd,
    kMultiply,
    kDivide,
    kMultiplyAdd,
    kSquareRoot,
    kRank,
    kMinimum,
    kMaximum,
    kRound,
    kWiden,
    kNarrow,
    kFromInteger,
    kToInteger,
  };
  static constexpr uint16_t kCurrentRounding = 4;
  static constexpr uint16_t kCurrentRoundingInexact = 5;  // the only one with which kRound raises that flag

  Kind kind : 4 = kAdd;
  uint16_t size_log2 : 2 = 2;  // of the floats: for kWiden and kNarrow, of the source's
  uint16_t is_scalar : 1 = 0;
  uint16_t upper : 1 = 0;         // the source is the high half
  uint16_t signals : 1 = 0;       // a quiet NaN is invalid
  uint16_t wide_integer : 1 = 0;  // of 8 bytes, not 4
  uint16_t negate_product : 1 = 0;
  uint16_t negate_even : 1 = 0;  // lanes of the addend
  uint16_t negate_odd : 1 = 0;
  uint16_t rounding : 3 = kCurrentRounding;  // or one of MXCSR's

  static FloatOperation from_parameter(uint16_t parameter) { return std::bit_cast<FloatOperation>(parameter); }
  [[nodiscard]] uint16_t parameter() const { return std::bit_cast<uint16_t>(*this); }
};

}  // namespace transom::abi
