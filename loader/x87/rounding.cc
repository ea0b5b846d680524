#include "loader/x87/rounding.h"

namespace transom::x87 {
namespace {

// An unmasked overflow or underflow delivers its result scaled by this power of two, into range.
constexpr int32_t kExponentWrap = 0x6000;

struct Rounded {
  uint64_t significand;  // zero after a carry out of the top
  uint32_t raised;

  [[nodiscard]] bool carried() const { return significand == 0 && (raised & abi::kX87C1) != 0; }
};

Rounded round_significand(Rounding rounding, bool negative, Uint128 significand, unsigned precision) {
  const unsigned unused = 64 - precision;
  const uint64_t kept = high_half(significand) >> unused;
  const uint64_t dropped = low_half(significand >> unused) | (unused != 0 && low_half(significand) != 0);
  const bool away = rounds_away(rounding, negative, kept, dropped);
  return {(kept + away) << unused, (dropped != 0 ? abi::kX87Inexact : 0U) | (away ? abi::kX87C1 : 0U)};
}

Extended overflow(Context& context, bool negative, Format format) {
  context.raised |= abi::kX87Overflow | abi::kX87Inexact;
  if (context.masks(abi::kX87Overflow) && !rounds_away(context.rounding(), negative, 0, UINT64_MAX)) {
    return pack(negative, format.infinite_exponent() - 1, UINT64_MAX << (64 - format.precision));
  }
  context.raised |= abi::kX87C1;
  return pack(negative, format.infinite_exponent(), kIntegerBit);
}

Extended denormalize(Context& context, bool negative, int32_t biased, Uint128 significand, Format format) {
  const Rounded result = round_significand(context.rounding(), negative,
                                           shift_right_sticky(significand, 1 - biased), format.precision);
  if (result.raised != 0) context.raised |= result.raised | abi::kX87Underflow;
  return pack(negative, result.significand >> 63, result.significand);
}

}  // namespace

Extended round(Context& context, bool negative, int32_t exponent, Uint128 significand, Format format) {
  const Rounded result = round_significand(context.rounding(), negative, significand, format.precision);
  int32_t biased = exponent + format.bias + result.carried();
  const auto limit = static_cast<int32_t>(format.infinite_exponent());
  if (biased >= limit) {
    biased -= kExponentWrap;
    if (context.masks(abi::kX87Overflow) || biased >= limit) return overflow(context, negative, format);
    context.raised |= abi::kX87Overflow;
  } else if (biased <= 0) {
    if (context.masks(abi::kX87Underflow)) {
      return denormalize(context, negative, exponent + format.bias, significand, format);
    }
    context.raised |= abi::kX87Underflow;
    biased += kExponentWrap;
    if (biased <= 0) {
      context.raised |= abi::kX87Inexact;
      return zero(negative);
    }
  }
  context.raised |= result.raised;
  return pack(negative, biased & kExponentMask, result.significand | kIntegerBit);
}

uint64_t round_magnitude(Context& context, Finite value, Rounding rounding) {
  const Uint128 fixed = shift_right_sticky(join(value.significand, 0), 63 - value.exponent);
  const Rounded result = round_significand(rounding, value.negative, fixed, 64);
  context.raised |= result.raised;
  return result.significand;
}

}  // namespace transom::x87
