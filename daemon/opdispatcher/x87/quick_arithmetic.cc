#include "daemon/opdispatcher/x87/quick_arithmetic.h"

#include <utility>

namespace transom::opdispatcher::x87 {
namespace {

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

Term sign_of(const Term& head) { return head & kSign; }
Term exponent_of(const Number& number) { return number.head & (kSign - 1); }

// In magnitude.
Term is_smaller(const Number& a, const Number& b) {
  return is_below(exponent_of(a), exponent_of(b) + is_below(a.significand, b.significand));
}

// Bit 14 of the sum tells an exponent in the middle half of its range.
Term middle_bit(const Term& head) { return (head + 0x2000) << 49; }

std::optional<Double> with_bits(const std::optional<Double>& host, Term (*change)(const Term&)) {
  return host ? std::optional(Double{change(host->bits), host->reach, host->is_single}) : std::nullopt;
}

}  // namespace

void QuickArithmetic::give_up_if(const Term& truth) {
  const ir::BlockId next = d_.new_block();
  d_.branch(truth.emit(d_), fallback_, next);
  d_.begin_block(next);
}

void QuickArithmetic::require_top_bit(const Term& word) {
  const ir::BlockId next = d_.new_block();
  d_.branch((word & kTopBit).emit(d_), next, fallback_);
  d_.begin_block(next);
}

void QuickArithmetic::require_ordinary(Number& number) {
  if (std::exchange(number.is_ordinary, true)) return;
  const Term not_zero = number.significand | number.head << 49;
  require_top_bit(choose(not_zero, number.significand & middle_bit(number.head), ~uint64_t{0}));
}

// As programs compare with the least and the greatest number.
void QuickArithmetic::require_comparable(const Number& number) {
  if (number.is_ordinary) return;
  const Term is_normal = choose((number.head + 1) & (kSign - 2), number.significand, 0);
  require_top_bit(choose(number.significand | number.head << 49, is_normal, ~uint64_t{0}));
}

void QuickArithmetic::require_normal(Number& number) {
  require_top_bit(std::exchange(number.is_ordinary, true) ? number.significand
                                                          : number.significand & middle_bit(number.head));
}

Number QuickArithmetic::from_float(const Term& bits, unsigned size) {
  const Format format(size);
  const Term exponent = bits >> format.fraction_bits & format.infinite;
  give_up_if(choose((exponent + 1) & (format.infinite - 1), 0, bits << (65 - format.bits)));
  return from_normal_float(bits, size);
}

Number QuickArithmetic::from_normal_float(const Term& bits, unsigned size) {
  const Format format(size);
  const Term not_zero = bits << (65 - format.bits);
  const Term exponent = bits >> format.fraction_bits & format.infinite;
  return {choose(not_zero, bits << (63 - format.fraction_bits) | kTopBit, 0),
          choose(not_zero, exponent + format.rebias(), 0) | bits >> (format.bits - 1) << 15, true};
}

Number QuickArithmetic::from_integer(const Term& integer) {
  const Term negative = sign_mask(integer);
  const Term magnitude = (integer ^ negative) - negative;
  const Term zeros = count_leading_zeros(magnitude);
  return {magnitude << zeros, choose(magnitude, kBias + 63 - zeros, 0) | negative << 15, true};
}

Number QuickArithmetic::negated(const Number& number) {
  return {number.significand, number.head ^ kSign, number.is_ordinary,
          with_bits(number.host, [](const Term& bits) { return bits ^ kTopBit; })};
}

Number QuickArithmetic::absolute(const Number& number) {
  return {number.significand, exponent_of(number), number.is_ordinary,
          with_bits(number.host, [](const Term& bits) { return bits & ~kTopBit; })};
}

Number QuickArithmetic::finish(const abi::Unrounded<Term>& exact, const Term& head, const Term& head_of_zero,
                               bool may_leave_range) {
  const Term not_zero = exact.significand.high;
  rounded_up_ = exact.step;
  const Term rounded = exact.significand.high + rounded_up_;
  const Term final_head = head - exact.shift + ((not_zero & ~rounded) >> 63);
  if (may_leave_range) give_up_if(~middle_bit(final_head) & not_zero & kTopBit);
  // A carry out of the significand leaves zeros.
  return {rounded | (not_zero & kTopBit), choose(not_zero, final_head, head_of_zero), true};
}

Number QuickArithmetic::add(const Number& a, const Number& b) {
  const Term swaps = is_smaller(a, b);
  const Number large = {choose(swaps, b.significand, a.significand), choose(swaps, b.head, a.head)};
  const Number small = {choose(swaps, a.significand, b.significand), choose(swaps, a.head, b.head)};
  return finish(
      abi::add_significands(large.significand, small.significand, (large.head - small.head) & (kSign - 1),
                            sign_mask((a.head ^ b.head) << 48)),
      large.head + 1, sign_of(a.head & b.head), false);
}

// The signs add as the exponents do.
Number QuickArithmetic::multiply(const Number& a, const Number& b) {
  return finish(abi::multiply_significands(a.significand, b.significand), a.head + b.head - (kBias - 1),
                sign_of(a.head ^ b.head), true);
}

Number QuickArithmetic::divide(const Number& a, const Number& b) {
  return finish(abi::divide_significands(a.significand, b.significand), a.head - b.head + kBias,
                sign_of(a.head ^ b.head), true);
}

// The integer bit, and any carry from rounding, add to the exponent.
Term QuickArithmetic::to_float(const Number& number, unsigned size) {
  const Format format(size);
  const Term exponent = choose(number.significand, exponent_of(number) - (format.rebias() + 1), 0);
  give_up_if(is_below(format.infinite - 3, exponent));
  const abi::Long<Term> exact = {number.significand >> (63 - format.fraction_bits),
                                 number.significand << (format.fraction_bits + 1)};
  rounded_up_ = abi::step_to_nearest(exact);
  return (exact.high + rounded_up_ + (exponent << format.fraction_bits)) | sign_of(number.head)
                                                                               << (format.bits - 16);
}

Term QuickArithmetic::to_integer(const Number& number, unsigned size, const Term& truncates) {
  const Term fraction_bits = kBias + 63 - exponent_of(number);
  const abi::Long<Term> exact = {choose(is_below(fraction_bits, 64), number.significand >> fraction_bits, 0),
                                 choose(is_below(fraction_bits, 65), number.significand << (0 - fraction_bits),
                                        is_below(0, number.significand))};
  rounded_up_ = choose(truncates, 0, abi::step_to_nearest(exact));
  const Term magnitude = exact.high + rounded_up_;
  give_up_if((fraction_bits - 1) >> 63 | magnitude >> ((8 * size) - 1));
  return choose(sign_of(number.head), 0 - magnitude, magnitude);
}

Term QuickArithmetic::compare(const Number& a, const Number& b) {
  const Term heads = a.head ^ b.head;
  const Term are_unequal =
      choose(a.significand | b.significand, (a.significand ^ b.significand) | heads << 48, 0);
  const Term is_less = choose(sign_of(heads), 0, is_smaller(a, b)) ^ (a.head >> 15 & 1);
  return choose(are_unequal, (is_less ^ 1) << 1, 1);
}

}  // namespace transom::opdispatcher::x87
