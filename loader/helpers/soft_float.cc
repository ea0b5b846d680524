#include "loader/helpers/soft_float.h"

#include <utility>

#include "loader/abi/mxcsr.h"
#include "loader/x87/conversion.h"
#include "loader/x87/exact.h"

namespace transom::helpers {
namespace {

using abi::FloatOperation;
using x87::Extended;
using x87::Wide;

constexpr x87::Format kHalf = {11, 0xf};

// Neither is zero, and both end in zero bits.
Wide sum(Wide a, Wide b) {
  if (a.exponent != b.exponent ? a.exponent < b.exponent : a.significand < b.significand) std::swap(a, b);
  const Uint128 larger = a.significand >> 1;
  const Uint128 smaller = x87::shift_right_sticky(b.significand, a.exponent - b.exponent + 1);
  return x87::normalize(a.negative == b.negative ? larger + smaller : larger - smaller, a.exponent + 1,
                        a.negative);
}

// One lane of one operation. The x87's exception flags are at the same places as MXCSR's.
class Lane {
 public:
  Lane(FloatOperation operation, uint32_t mxcsr)
      : operation_(operation),
        source_(operation.is_double ? x87::kDouble : x87::kSingle),
        target_(operation.kind != FloatOperation::kNarrow ? source_
                : operation.is_double                     ? x87::kSingle
                                                          : kHalf),
        daz_((mxcsr >> abi::kMxcsrDazBit & 1) != 0),
        ftz_((mxcsr >> abi::kMxcsrFtzBit & 1) != 0 && target_.precision != kHalf.precision) {
    const uint32_t rounding = operation.rounding < FloatOperation::kCurrentRounding
                                  ? operation.rounding
                                  : mxcsr >> abi::kMxcsrRoundingShift;
    context_.control |= (rounding & 3) << 10;
  }

  [[nodiscard]] uint32_t flags() const { return context_.raised & abi::kX87Exceptions; }

  uint64_t compute(const std::array<uint64_t, 3>& operands, bool negate_addend) {
    constexpr uint8_t kCounts[] = {2, 2, 2, 3, 1};
    std::array<Extended, 3> values = {};
    Extended result = x87::zero(false);
    bool denormal = false;
    for (unsigned i = 0; i < kCounts[operation_.kind]; ++i) {
      Extended& value = values[i] = x87::from_float(operands[i], source_);
      if (value.is_denormal() && daz_) value = x87::zero(value.negative());
      denormal |= value.is_denormal();
      if (!value.is_nan()) continue;
      const Extended quiet = *x87::propagate_nan(context_, value);
      if (!result.is_nan()) result = quiet;
    }
    if (!result.is_nan()) {
      result = of_numbers(values[0], values[1], values[2], negate_addend);
      if (denormal && (flags() & (abi::kMxcsrInvalid | abi::kMxcsrZeroDivide)) == 0) {
        context_.raised |= abi::kMxcsrDenormal;
      }
    }
    return x87::encode(result, target_);
  }

 private:
  Extended of_numbers(Extended a, Extended b, Extended c, bool negate_addend) {
    switch (operation_.kind) {
      case FloatOperation::kAdd: return multiply_add(a, x87::kOne, &b, negate_addend);
      case FloatOperation::kMultiply: return multiply_add(a, b, nullptr, false);
      case FloatOperation::kMultiplyAdd: return multiply_add(a, b, &c, negate_addend);
      case FloatOperation::kDivide: return divide(a, b);
      default: return multiply_add(a, x87::kOne, nullptr, false);
    }
  }

  Extended multiply_add(Extended a, Extended b, const Extended* addend, bool negate_addend) {
    const bool negative = (a.negative() != b.negative()) != (operation_.negate_product != 0);
    const Extended c = addend != nullptr ? *addend : x87::zero(negative);
    const bool c_negative = c.negative() != negate_addend;
    const bool vanishes = a.is_zero() || b.is_zero();
    if (a.is_infinite() || b.is_infinite()) {
      return vanishes || (c.is_infinite() && c_negative != negative) ? context_.invalid()
                                                                     : x87::infinity(negative);
    }
    if (c.is_infinite()) return x87::infinity(c_negative);

    Wide total = vanishes ? Wide{} : x87::exact_product(x87::unpack(a), x87::unpack(b));
    total.negative = negative;
    if (!c.is_zero()) {
      Wide term = x87::widen(x87::unpack(c));
      term.negative = c_negative;
      total = vanishes ? term : sum(total, term);
    }
    if (total.significand != 0) return round(total);
    return x87::zero(negative == c_negative ? negative : context_.rounding() == x87::Rounding::kDown);
  }

  Extended divide(Extended a, Extended b) {
    const bool negative = a.negative() != b.negative();
    if (a.is_infinite()) return b.is_infinite() ? context_.invalid() : x87::infinity(negative);
    if (b.is_zero()) return a.is_zero() ? context_.invalid() : context_.zero_divide(negative);
    if (a.is_zero() || b.is_infinite()) return x87::zero(negative);
    return round(x87::exact_quotient(x87::unpack(a), x87::unpack(b)));
  }

  Extended round(const Wide& value) {
    if (ftz_) {
      // A result is tiny if it is so when rounded with no limit on its exponent.
      x87::Context unlimited = {context_.control};
      const Extended rounded = x87::round(unlimited, value, {target_.precision, x87::kBias});
      if (x87::unpack_normal(rounded).exponent + target_.bias <= 0) {
        context_.raised |= abi::kMxcsrUnderflow | abi::kMxcsrInexact;
        return x87::zero(value.negative);
      }
    }
    return x87::round(context_, value, target_);
  }

  FloatOperation operation_;
  x87::Format source_;
  x87::Format target_;
  bool daz_;
  bool ftz_;
  x87::Context context_ = {abi::kX87InitialControl};
};

}  // namespace

abi::Vector compute(FloatOperation operation, std::span<const abi::Vector, 3> operands, uint32_t& mxcsr) {
  const unsigned bits = operation.is_double ? 64 : 32;
  const unsigned result_bits = operation.kind == FloatOperation::kNarrow ? bits / 2 : bits;
  Uint128 result = 0;
  for (unsigned i = 0; i < (operation.is_scalar ? 1 : 128 / bits); ++i) {
    // Bits above a lane are ignored.
    const auto lane_of = [&](abi::Vector vector) {
      return (i * bits < 64 ? vector.low : vector.high) >> i * bits % 64;
    };
    Lane lane(operation, mxcsr);
    const uint64_t value = lane.compute({lane_of(operands[0]), lane_of(operands[1]), lane_of(operands[2])},
                                        i % 2 == 0 ? operation.negate_even : operation.negate_odd);
    result |= Uint128{value} << i * result_bits;
    mxcsr |= lane.flags();
  }
  return {low_half(result), high_half(result)};
}

}  // namespace transom::helpers
