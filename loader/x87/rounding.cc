#include "loader/x87/rounding.h"

namespace transom::x87 {
namespace {

// An unmasked overflow or underflow delivers its result scaled by this power of two, into range.
constexpr int32_t kExponentWrap = 0x6000;

Extended overflow(Context& context, bool negative, Format format) {
  context.raised |= abi::kX87Overflow | abi::kX87Inexact;
  if (context.masks(abi::kX87Overflow) && !rounds_away(context.rounding(), negative, 0, UINT64_MAX)) {
    return pack(negative, format.infinite_exponent() - 1, UINT64_MAX << (64 - format.precision));
  }
  context.raised |= abi::kX87C1;
  return pack(negative, format.infinite_exponent(), kIntegerBit);
}

Extended denormalize(Context& context, const Wide& value, Format format) {
  const Uint128 shifted = shift_right_sticky(value.significand, 1 - value.exponent - format.bias);
  uint32_t raised = 0;
  const uint64_t significand =
      round_significand(raised, context.rounding(), value.negative, shifted, format.precision);
  if (raised != 0) context.raised |= raised | abi::kX87Underflow;
  return pack(value.negative, significand >> 63, significand);
}

}  // namespace

Extended round(Context& context, const Wide& value, Format format) {
  const bool negative = value.negative;
  uint32_t raised = 0;
  const uint64_t significand =
      round_significand(raised, context.rounding(), negative, value.significand, format.precision);
  int32_t biased = value.exponent + format.bias + (significand == 0 ? 1 : 0);
  const auto limit = static_cast<int32_t>(format.infinite_exponent());
  if (biased >= limit) {
    biased -= kExponentWrap;
    if (context.masks(abi::kX87Overflow) || biased >= limit) return overflow(context, negative, format);
    context.raised |= abi::kX87Overflow;
  } else if (biased <= 0) {
    if (context.masks(abi::kX87Underflow)) return denormalize(context, value, format);
    context.raised |= abi::kX87Underflow;
    biased += kExponentWrap;
    if (biased <= 0) {
      context.raised |= abi::kX87Inexact;
      return zero(negative);
    }
  }
  context.raised |= raised;
  return pack(negative, biased & kExponentMask, significand | kIntegerBit);
}

Extended round_result(Context& context, const Wide& value) {
  const uint32_t selector = context.control >> 8 & 3;
  if (selector % 2 == 1) return round(context, value);
  return round(context, value, {selector == 0 ? kSingle.precision : kDouble.precision, kBias});
}

}  // namespace transom::x87
