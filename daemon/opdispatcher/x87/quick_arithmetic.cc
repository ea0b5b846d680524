#include "daemon/opdispatcher/x87/quick_arithmetic.h"

#include <bit>
#include <utility>

#include "loader/abi/x87_state.h"

namespace transom::opdispatcher::x87 {
namespace {

using enum ir::Op;

constexpr uint64_t kTopBit = uint64_t{1} << 63;
constexpr uint64_t kSign = 0x8000;
constexpr uint64_t kBias = 0x3fff;

struct Format {
  explicit Format(unsigned size)
      : bits(8 * size), fraction_bits(size == 8 ? 52 : 23), infinite(size == 8 ? 0x7ff : 0xff) {}
  // What turns its exponent into the 80-bit format's.
  [[nodiscard]] uint64_t rebias() const { return kBias - infinite / 2; }

  unsigned bits;
  unsigned fraction_bits;
  uint64_t infinite;  // that exponent
};

}  // namespace

QuickArithmetic::QuickArithmetic(Dispatcher& d, ir::BlockId fallback, Value status)
    : d_(d),
      fallback_(fallback),
      must_be_exact_(d.sub(8, d.extract(status, std::countr_zero(abi::kX87Inexact), 1), k(1))) {}

void QuickArithmetic::give_up_if(Value truth) {
  const ir::BlockId next = d_.new_block();
  d_.branch(truth, fallback_, next);
  d_.begin_block(next);
}

void QuickArithmetic::require_ordinary(Number& number) {
  if (std::exchange(number.is_ordinary, true)) return;
  auto& e = *this;
  // Bit 14 of the sum tells an exponent in the middle half of its range.
  const Value in_range = e(kAnd, {number.significand, e(kShl, {e(kAdd, {number.head, k(0x2000)}), k(49)})});
  const Value not_zero = e(kOr, {number.significand, e(kShl, {number.head, k(49)})});
  give_up_if(d_.compare(Condition::kNoSign, 8, e(kSelect, {not_zero, in_range, k(~uint64_t{0})}), k(0)));
}

Value QuickArithmetic::sign_of(Value head) { return d_.bit_and(8, head, k(kSign)); }

Value QuickArithmetic::exponent_of(const Number& number) { return d_.extract(number.head, 0, 15); }

Number QuickArithmetic::from_float(Value bits, unsigned size) {
  auto& e = *this;
  const Format format(size);
  const Value not_zero = e(kShl, {bits, k(65 - format.bits)});
  const Value exponent = d_.extract(bits, format.fraction_bits, format.bits - 1 - format.fraction_bits);
  give_up_if(e(kSelect, {e(kAnd, {e(kAdd, {exponent, k(1)}), k(format.infinite - 1)}), k(0), not_zero}));
  const Value significand = e(kOr, {e(kShl, {bits, k(63 - format.fraction_bits)}), k(kTopBit)});
  return {e(kSelect, {not_zero, significand, k(0)}),
          e(kOr, {e(kSelect, {not_zero, e(kAdd, {exponent, k(format.rebias())}), k(0)}),
                  e(kShl, {e(kShr, {bits, k(format.bits - 1)}), k(15)})}),
          true};
}

Number QuickArithmetic::from_integer(Value integer) {
  auto& e = *this;
  const Value negative = e(kSar, {integer, k(63)});
  const Value magnitude = e(kSub, {e(kXor, {integer, negative}), negative});
  const Value zeros = e(kLeadingZeros, {magnitude});
  return {e(kShl, {magnitude, zeros}),
          e(kOr, {e(kSelect, {magnitude, e(kSub, {k(kBias + 63), zeros}), k(0)}), sign_of(negative)}), true};
}

Number QuickArithmetic::negated(const Number& number) {
  return {number.significand, d_.bit_xor(8, number.head, k(kSign)), number.is_ordinary};
}

Number QuickArithmetic::absolute(const Number& number) {
  return {number.significand, exponent_of(number), number.is_ordinary};
}

// In magnitude.
Value QuickArithmetic::is_smaller(const Number& a, const Number& b) {
  auto& e = *this;
  const Value difference = e(kSubBorrow, {exponent_of(a), exponent_of(b),
                                          d_.compare(Condition::kBelow, 8, a.significand, b.significand)});
  return d_.compare(Condition::kSign, 8, difference, k(0));
}

// Whatever is shifted out of 128 bits leaves its mark in the lowest.
QuickArithmetic::Wide QuickArithmetic::shift_right_sticky(Value significand, Value count) {
  auto& e = *this;
  count = e(kSelect, {d_.compare(Condition::kBelow, 8, count, k(127)), count, k(127)});
  const Value kept = e(kShr, {significand, count});
  const Value lost = e(kShl, {e(kShl, {significand, k(1)}), d_.bit_not(8, count)});
  const Value marked = e(kOr, {kept, d_.compare(Condition::kNotEqual, 8, lost, k(0))});
  const Value is_near = d_.compare(Condition::kBelow, 8, count, k(64));
  return {e(kSelect, {is_near, kept, k(0)}), e(kSelect, {is_near, lost, marked})};
}

Value QuickArithmetic::round(Wide exact) {
  auto& e = *this;
  give_up_if(e(kAnd, {exact.low, must_be_exact_}));
  const Value odd_breaks_tie = e(kOr, {exact.low, e(kAnd, {exact.high, k(1)})});
  rounded_up_ = d_.compare(Condition::kAbove, 8, odd_breaks_tie, k(kTopBit));
  return e(kAdd, {exact.high, rounded_up_});
}

// A carry out of the significand leaves a number that is not ordinary.
Number QuickArithmetic::finish(Wide exact, Value head) {
  Number result = {round(exact), head};
  require_ordinary(result);
  return result;
}

Number QuickArithmetic::add(const Number& a, const Number& b) {
  auto& e = *this;
  const Value swaps = is_smaller(a, b);
  const Number large = {e(kSelect, {swaps, b.significand, a.significand}), e(kSelect, {swaps, b.head, a.head})};
  const Number small = {e(kSelect, {swaps, a.significand, b.significand}), e(kSelect, {swaps, a.head, b.head})};
  // Both move down a bit, to leave room for a carry.
  const Wide x = {e(kShr, {large.significand, k(1)}), e(kShl, {large.significand, k(63)})};
  const Wide y =
      shift_right_sticky(small.significand, e(kAdd, {e(kSub, {exponent_of(large), exponent_of(small)}), k(1)}));

  const Value subtracts = sign_of(e(kXor, {large.head, small.head}));
  const Value term = e(kSelect, {subtracts, e(kSub, {k(0), y.low}), y.low});
  const Value low = e(kAdd, {x.low, term});
  const Value carry = d_.test(Condition::kBelow, e(kAddFlags, {x.low, y.low}));
  const Value sum = e(kAddCarry, {x.high, y.high, carry});
  const Value difference = e(kSubBorrow, {x.high, y.high, d_.compare(Condition::kBelow, 8, x.low, y.low)});
  const Value high = e(kSelect, {subtracts, difference, sum});

  // If only `low` is left, the result is not ordinary.
  const Value zeros = e(kLeadingZeros, {high});
  const Value head = e(kSelect, {e(kOr, {high, low}), e(kSub, {e(kAdd, {large.head, k(1)}), zeros}),
                                 sign_of(e(kAnd, {large.head, small.head}))});
  return finish({e(kOr, {e(kShl, {high, zeros}), e(kShr, {e(kShr, {low, k(1)}), d_.bit_not(8, zeros)})}),
                 e(kShl, {low, zeros})},
                head);
}

// The signs add as the exponents do.
Number QuickArithmetic::multiply(const Number& a, const Number& b) {
  auto& e = *this;
  const Wide product = {e(kMulHigh, {a.significand, b.significand}), e(kMul, {a.significand, b.significand})};
  const Value head = e(kAdd, {e(kSub, {e(kAdd, {a.head, b.head}), k(kBias)}), e(kShr, {product.high, k(63)})});
  const Value is_full = d_.compare(Condition::kSign, 8, product.high, k(0));
  const Wide exact = {e(kSelect, {is_full, product.high, d_.emit(kFunnel, 8, {product.high, product.low}, 63)}),
                      e(kSelect, {is_full, product.low, e(kShl, {product.low, k(1)})})};
  return finish(exact, e(kSelect, {exact.high, head, sign_of(e(kXor, {a.head, b.head}))}));
}

Number QuickArithmetic::divide(const Number& a, const Number& b) {
  auto& e = *this;
  give_up_if(d_.compare(Condition::kEqual, 8, b.significand, k(0)));
  const Value below_one = d_.compare(Condition::kBelow, 8, a.significand, b.significand);
  const std::array operands = {e(kSelect, {below_one, k(0), e(kShl, {a.significand, k(63)})}),
                               e(kSelect, {below_one, a.significand, e(kShr, {a.significand, k(1)})}),
                               b.significand};
  for (unsigned i = 0; i < operands.size(); ++i) d_.store_state(8, Dispatcher::helper_word(i), operands[i]);
  d_.call_helper(abi::Helper::kDivide);
  const Value quotient = d_.load_state(8, Dispatcher::helper_word(0));
  const Value remainder = d_.load_state(8, Dispatcher::helper_word(1));
  // What follows the quotient matters only as none, under a half or over it: a tie cannot occur.
  const Value over_half = d_.compare(Condition::kAbove, 8, remainder, e(kSub, {b.significand, remainder}));
  const Value tail =
      e(kOr, {d_.compare(Condition::kNotEqual, 8, remainder, k(0)), e(kShl, {over_half, k(63)})});
  const Value head = e(kSub, {e(kAdd, {e(kSub, {a.head, b.head}), k(kBias)}), below_one});
  return finish({quotient, tail}, e(kSelect, {quotient, head, sign_of(e(kXor, {a.head, b.head}))}));
}

// The integer bit, and any carry from rounding, add to the exponent.
Value QuickArithmetic::to_float(const Number& number, unsigned size) {
  auto& e = *this;
  const Format format(size);
  const Value exponent =
      e(kSelect, {number.significand, e(kSub, {exponent_of(number), k(format.rebias() + 1)}), k(0)});
  give_up_if(d_.compare(Condition::kAboveOrEqual, 8, exponent, k(format.infinite - 2)));
  const Value rounded = round({e(kShr, {number.significand, k(63 - format.fraction_bits)}),
                               e(kShl, {number.significand, k(format.fraction_bits + 1)})});
  return e(kOr, {e(kAdd, {rounded, e(kShl, {exponent, k(format.fraction_bits)})}),
                 e(kShl, {sign_of(number.head), k(format.bits - 16)})});
}

Value QuickArithmetic::compare(const Number& a, const Number& b) {
  auto& e = *this;
  const Value heads = e(kXor, {a.head, b.head});
  const Value differences = e(kOr, {e(kXor, {a.significand, b.significand}), e(kShl, {heads, k(48)})});
  const Value are_unequal = e(kSelect, {e(kOr, {a.significand, b.significand}), differences, k(0)});
  const Value is_less =
      e(kXor, {e(kSelect, {sign_of(heads), k(0), is_smaller(a, b)}), d_.extract(a.head, 15, 1)});
  return e(kSelect, {are_unequal, e(kShl, {e(kXor, {is_less, k(1)}), k(1)}), k(1)});
}

}  // namespace transom::opdispatcher::x87
