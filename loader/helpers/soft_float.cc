#include "loader/helpers/soft_float.h"

#include <algorithm>
#include <utility>

#include "loader/abi/mxcsr.h"
#include "loader/x87/arithmetic.h"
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

constexpr x87::Format format_of(unsigned bits) {
  return bits == 16 ? kHalf : bits == 32 ? x87::kSingle : x87::kDouble;
}

unsigned integer_bits(FloatOperation operation) { return operation.wide_integer ? 64 : 32; }

unsigned source_bits(FloatOperation operation) {
  return operation.kind == FloatOperation::kFromInteger ? integer_bits(operation) : 8U << operation.size_log2;
}

unsigned result_bits(FloatOperation operation) {
  const unsigned bits = 8U << operation.size_log2;
  switch (operation.kind) {
    case FloatOperation::kWiden: return 2 * bits;
    case FloatOperation::kNarrow: return bits / 2;
    case FloatOperation::kToInteger: return integer_bits(operation);
    default: return bits;
  }
}

// One lane of one operation. The x87's exception flags and masks are at the same places as MXCSR's flags.
class Lane {
 public:
  Lane(FloatOperation operation, uint32_t mxcsr)
      : operation_(operation),
        source_(format_of(source_bits(operation))),
        target_(format_of(result_bits(operation))),
        daz_((mxcsr & abi::kMxcsrDaz) != 0 && source_.precision != kHalf.precision),
        ftz_((mxcsr & abi::kMxcsrFtz) != 0 && target_.precision != kHalf.precision),
        unmasked_(abi::unmasked_exceptions(mxcsr)) {
    const uint32_t rounding = operation.rounding < FloatOperation::kCurrentRounding
                                  ? operation.rounding
                                  : mxcsr >> abi::kMxcsrRoundingShift;
    context_.control |= (rounding & 3) << 10;
  }

  [[nodiscard]] uint32_t flags() const { return context_.raised & abi::kMxcsrFlags; }

  uint64_t compute(const std::array<uint64_t, 3>& operands, bool negate_addend) {
    switch (operation_.kind) {
      case FloatOperation::kFromInteger: return x87::encode(from_integer(operands[0]), target_);
      case FloatOperation::kToInteger:
        return x87::to_integer(context_, operand(operands[0]), result_bits(operation_), context_.rounding());
      case FloatOperation::kMinimum: return extremum(operands[0], operands[1], x87::Relation::kLess);
      case FloatOperation::kMaximum: return extremum(operands[0], operands[1], x87::Relation::kGreater);
      case FloatOperation::kRank: return x87::encode(rank(operand(operands[0]), operand(operands[1])), target_);
      default: return x87::encode(arithmetic(operands, negate_addend), target_);
    }
  }

 private:
  [[nodiscard]] Extended operand(uint64_t bits) const {
    const Extended value = x87::from_float(bits, source_);
    return value.is_denormal() && daz_ ? x87::zero(value.negative()) : value;
  }

  Extended from_integer(uint64_t bits) {
    return rounded(
        x87::from_integer(operation_.wide_integer ? static_cast<int64_t>(bits) : static_cast<int32_t>(bits)));
  }

  // The second operand, unless the first is strictly better.
  uint64_t extremum(uint64_t a, uint64_t b, x87::Relation better) {
    const uint64_t chosen =
        x87::compare(context_, operand(a), operand(b), x87::Comparison::kSignalling) == better ? a : b;
    return operand(chosen).is_zero() ? chosen & uint64_t{1} << x87::sign_position(source_) : chosen;
  }

  Extended rank(Extended a, Extended b) {
    const x87::Relation relation = x87::compare(
        context_, a, b, operation_.signals ? x87::Comparison::kSignalling : x87::Comparison::kQuiet);
    if (relation == x87::Relation::kUnordered) return x87::kIndefinite;
    return relation == x87::Relation::kGreater ? x87::infinity(false) : x87::zero(false);
  }

  // The first NaN among the operands is the result.
  Extended arithmetic(const std::array<uint64_t, 3>& operands, bool negate_addend) {
    const unsigned count = operation_.kind == FloatOperation::kMultiplyAdd  ? 3
                           : operation_.kind < FloatOperation::kMultiplyAdd ? 2
                                                                            : 1;
    std::array<Extended, 3> values = {};
    Extended result = x87::zero(false);
    bool denormal = false;
    for (unsigned i = 0; i < count; ++i) {
      const Extended value = values[i] = operand(operands[i]);
      denormal |= value.is_denormal();
      if (!value.is_nan()) continue;
      const Extended quiet = *x87::propagate_nan(context_, value);
      if (!result.is_nan()) result = quiet;
    }
    if (result.is_nan()) return result;
    result = of_numbers(values[0], values[1], values[2], negate_addend);
    const bool reports_denormals =
        operation_.kind != FloatOperation::kRound && source_.precision != kHalf.precision;
    if (denormal && reports_denormals && (flags() & (abi::kMxcsrInvalid | abi::kMxcsrZeroDivide)) == 0) {
      context_.raised |= abi::kMxcsrDenormal;
    }
    return result;
  }

  Extended of_numbers(Extended a, Extended b, Extended c, bool negate_addend) {
    switch (operation_.kind) {
      case FloatOperation::kAdd: return multiply_add(a, x87::kOne, &b, negate_addend);
      case FloatOperation::kMultiply: return multiply_add(a, b, nullptr, false);
      case FloatOperation::kMultiplyAdd: return multiply_add(a, b, &c, negate_addend);
      case FloatOperation::kDivide: return divide(a, b);
      case FloatOperation::kSquareRoot: return square_root(a);
      case FloatOperation::kRound: return round_to_integer(a);
      default: return rounded(a);
    }
  }

  Extended square_root(Extended a) {
    if (a.is_zero() || (a.is_infinite() && !a.negative())) return a;
    return a.negative() ? context_.invalid() : round(x87::exact_root(x87::unpack(a)));
  }

  Extended round_to_integer(Extended a) {
    x87::Context attempt = context_;
    const Extended integer = x87::round_to_integer(attempt, a);
    if (operation_.rounding == FloatOperation::kCurrentRoundingInexact)
      context_.raised |= attempt.raised & abi::kMxcsrInexact;
    return rounded(integer);
  }

  Extended rounded(Extended a) {
    return a.is_zero() || a.is_infinite() ? a : round(x87::widen(x87::unpack(a)));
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
    constexpr uint32_t kOfRange = abi::kMxcsrUnderflow | abi::kMxcsrOverflow;
    if (!ftz_ && (unmasked_ & kOfRange) == 0) return x87::round(context_, value, target_);
    // A result is out of range if it is so when rounded with no limit on its exponent.
    x87::Context unlimited = {context_.control};
    const Extended result = x87::round(unlimited, value, {target_.precision, x87::kBias});
    const int32_t exponent = x87::unpack_normal(result).exponent;
    const bool is_tiny = exponent + target_.bias <= 0;
    const uint32_t beyond = is_tiny ? abi::kMxcsrUnderflow : exponent > target_.bias ? abi::kMxcsrOverflow : 0;
    if ((beyond & unmasked_) != 0) {
      context_.raised |= beyond | (unlimited.raised & abi::kMxcsrInexact);
    } else if (is_tiny && ftz_) {
      context_.raised |= abi::kMxcsrUnderflow | abi::kMxcsrInexact;
    } else {
      return x87::round(context_, value, target_);
    }
    return x87::zero(value.negative);
  }

  FloatOperation operation_;
  x87::Format source_;
  x87::Format target_;
  bool daz_;
  bool ftz_;
  uint32_t unmasked_;
  x87::Context context_ = {abi::kX87InitialControl};
};

}  // namespace

FloatOutcome compute(FloatOperation operation, std::span<const abi::Vector, 3> operands, uint32_t mxcsr) {
  const unsigned from = source_bits(operation);
  const unsigned to = result_bits(operation);
  Uint128 result = 0;
  uint32_t raised = 0;
  for (unsigned i = 0; i < (operation.is_scalar ? 1 : 128 / std::max(from, to)); ++i) {
    // Bits above a lane are ignored.
    const unsigned at = i * from + (operation.upper ? 64 : 0);
    const auto lane_of = [&](abi::Vector vector) { return (at < 64 ? vector.low : vector.high) >> at % 64; };
    Lane lane(operation, mxcsr);
    const uint64_t value = lane.compute({lane_of(operands[0]), lane_of(operands[1]), lane_of(operands[2])},
                                        i % 2 == 0 ? operation.negate_even : operation.negate_odd);
    result |= Uint128{value << (64 - to) >> (64 - to)} << i * to;
    raised |= lane.flags();
  }
  return {{low_half(result), high_half(result)}, raised};
}

}  // namespace transom::helpers
