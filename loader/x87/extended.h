// The 80-bit format, and what every operation on it shares.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>

#include "loader/abi/x87_state.h"
#include "loader/base/wide_divide.h"

namespace transom::x87 {

inline constexpr int32_t kBias = 0x3fff;
inline constexpr uint32_t kExponentMask = 0x7fff;
inline constexpr uint32_t kSignBit = 0x8000;
inline constexpr uint64_t kIntegerBit = uint64_t{1} << 63;
inline constexpr uint64_t kQuietBit = uint64_t{1} << 62;

struct Extended {
  // Marks a memory operand that was denormal in its narrower format, which arithmetic has to report.
  static constexpr uint32_t kWasDenormal = 0x1'0000;

  uint64_t significand;
  uint32_t head;  // the sign, the exponent and kWasDenormal

  [[nodiscard]] constexpr bool negative() const { return (head & kSignBit) != 0; }
  [[nodiscard]] constexpr uint32_t biased_exponent() const { return head & kExponentMask; }
  [[nodiscard]] constexpr bool has_integer_bit() const { return (significand & kIntegerBit) != 0; }

  [[nodiscard]] constexpr bool is_normal() const {
    return (head & ~kSignBit) - 1 < kExponentMask - 1 && has_integer_bit();
  }
  [[nodiscard]] constexpr bool is_zero() const { return biased_exponent() == 0 && significand == 0; }
  [[nodiscard]] constexpr bool is_denormal() const {
    return (biased_exponent() == 0 && significand != 0) || (head & kWasDenormal) != 0;
  }
  [[nodiscard]] constexpr bool is_infinite() const {
    return biased_exponent() == kExponentMask && significand == kIntegerBit;
  }
  [[nodiscard]] constexpr bool is_nan() const {
    return biased_exponent() == kExponentMask && significand > kIntegerBit;
  }
  [[nodiscard]] constexpr bool is_signalling() const { return is_nan() && (significand & kQuietBit) == 0; }
  // Unnormals, pseudo-infinities and pseudo-NaNs, which only the 80287 and its elders accepted.
  [[nodiscard]] constexpr bool is_unsupported() const { return biased_exponent() != 0 && !has_integer_bit(); }

  [[nodiscard]] constexpr Extended negated() const { return {significand, head ^ kSignBit}; }
};

constexpr Extended pack(bool negative, uint32_t biased_exponent, uint64_t significand) {
  return {significand, (negative ? kSignBit : 0) | biased_exponent};
}
constexpr Extended zero(bool negative) { return pack(negative, 0, 0); }
constexpr Extended infinity(bool negative) { return pack(negative, kExponentMask, kIntegerBit); }
inline constexpr Extended kOne = pack(false, kBias, kIntegerBit);
inline constexpr Extended kIndefinite = pack(true, kExponentMask, kIntegerBit | kQuietBit);

// significand * 2^(exponent - 63), with the significand's top bit set.
struct Finite {
  uint64_t significand;
  int32_t exponent;
  bool negative;
};

constexpr Finite unpack_normal(Extended value) {
  return {value.significand, static_cast<int32_t>(value.biased_exponent()) - kBias, value.negative()};
}

// The value is finite and not zero.
constexpr Finite unpack(Extended value) {
  if (value.biased_exponent() != 0) return unpack_normal(value);
  const int shift = std::countl_zero(value.significand);
  return {value.significand << shift, 1 - kBias - shift, value.negative()};
}

// significand * 2^(exponent - 127), with the significand's top bit set unless it is zero.
struct Wide {
  Uint128 significand;
  int32_t exponent;
  bool negative = false;

  constexpr Wide operator-() const { return {significand, exponent, !negative}; }
  [[nodiscard]] constexpr Wide scaled(int32_t power) const { return {significand, exponent + power, negative}; }
  [[nodiscard]] constexpr Wide magnitude() const { return {significand, exponent}; }
};

constexpr Wide normalize(Uint128 significand, int32_t exponent, bool negative = false) {
  if (significand == 0) return {0, 0, negative};
  const int shift = leading_zeros(significand);
  return {significand << shift, exponent - shift, negative};
}

constexpr Wide widen(Finite value) { return {join(value.significand, 0), value.exponent, value.negative}; }

enum class Rounding : uint8_t { kNearest, kDown, kUp, kTowardZero };

// One instruction's control word, and the status bits that it has raised so far. An operation always returns
// a result; whether an unmasked exception withholds it is the caller's business.
struct Context {
  uint32_t control;
  uint32_t raised = 0;

  [[nodiscard]] Rounding rounding() const { return static_cast<Rounding>(control >> 10 & 3); }
  // Rounding to the nearest, to 64 bits, with inexact results masked.
  [[nodiscard]] bool is_plain() const { return (control & 0xf20) == 0x320; }
  [[nodiscard]] bool masks(uint32_t exception) const { return (control & exception) != 0; }

  Extended invalid() {
    raised |= abi::kX87Invalid;
    return kIndefinite;
  }
  Extended zero_divide(bool negative) {
    raised |= abi::kX87ZeroDivide;
    return infinity(negative);
  }
  void note_denormals(Extended a, Extended b = kOne) {
    if (a.is_denormal() || b.is_denormal()) raised |= abi::kX87Denormal;
  }
};

// The result of an operation one of whose operands is a NaN or unsupported; nothing if both are numbers.
std::optional<Extended> propagate_nan(Context& context, Extended a, Extended b = kOne);

}  // namespace transom::x87
