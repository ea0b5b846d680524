#include "daemon/opdispatcher/x87/host_arithmetic.h"

#include <algorithm>

namespace transom::opdispatcher::x87 {
namespace {

using enum ir::Op;

constexpr uint64_t kTopBit = uint64_t{1} << 63;
constexpr unsigned kFractionBits = 52;
constexpr uint64_t kBias = 0x3ff;
constexpr unsigned kBeyondSingle = 29;  // bits of a double's fraction

// An operand is checked to be within 2^±kModerate. Results may stray up to kFurthest, where even the error of a
// product is still a normal number.
constexpr int kModerate = 256;
constexpr int kFurthest = 900;
// How far a sum can stray, by cancelling.
constexpr int kStrayOfSum = kFractionBits + 2;

// The exponent and fraction, which are zero only for a zero.
Term magnitude_of(const Term& bits) { return bits << 1; }
constexpr uint64_t magnitude_of_power(int exponent) { return (kBias + exponent) << (kFractionBits + 1); }

Number number_of(const Double& host) {
  Number number = QuickArithmetic::from_normal_float(host.bits, 8);
  number.host = host;
  return number;
}

}  // namespace

Value HostArithmetic::compute(Op op, std::array<Value, 3> arguments, uint8_t options, unsigned size) {
  const uint64_t immediate = op == kFloatFromInteger ? 8
                             : op == kFloatNarrow    ? static_cast<uint64_t>(ir::Rounding::kCurrent)
                                                     : 0;
  return d_.emit(op, size, arguments, ir::kScalar | ir::kUnchecked | options, immediate);
}

Value HostArithmetic::value_of(Double& number) {
  if (number.value == ir::kNoValue) number.value = d_.emit(kVectorFromInteger, 8, {number.bits.emit(d_)});
  return number.value;
}

void HostArithmetic::require_moderate(Double& number) {
  if (number.reach <= kModerate) return;
  const Term magnitude = magnitude_of(number.bits);
  const Term above_least = magnitude - magnitude_of_power(-kModerate);
  quick_.give_up_if(
      choose(magnitude, above_least >> (kFractionBits + 1 + std::countr_zero(2U * kModerate)), 0));
  number.reach = kModerate;
}

Double& HostArithmetic::double_of(Number& number) {
  if (number.host) return *number.host;
  constexpr uint64_t kExtendedBias = 0x3fff;
  constexpr uint64_t kBeyondDouble = 0x7ff;
  const Term not_zero = number.significand | number.head << 49;
  const Term above_least = (number.head & 0x7fff) - (kExtendedBias - kModerate);
  const Term misfit = ((number.significand ^ kTopBit) & (kTopBit | kBeyondDouble)) |
                      above_least >> std::countr_zero(2U * kModerate);
  quick_.give_up_if(choose(not_zero, misfit, 0));
  // The integer bit adds to the exponent.
  const Term magnitude =
      (number.significand >> 11) + ((above_least + (kBias - kModerate - 1)) << kFractionBits);
  number.is_ordinary = true;
  return number.host.emplace(Double{choose(not_zero, magnitude, 0) | number.head >> 15 << 63, kModerate});
}

Number HostArithmetic::from_float(const Term& bits, unsigned size) {
  if (size == 8) {
    Double loaded = {bits, kFurthest};
    require_moderate(loaded);
    return number_of(loaded);
  }
  constexpr int kReachOfSingle = 128;
  Number number = quick_.from_float(bits, size);
  const Value wide = compute(kFloatWiden, {d_.emit(kVectorFromInteger, 4, {bits.emit(d_)})}, 0, 4);
  number.host = {bits_of(wide), kReachOfSingle, true, wide};
  return number;
}

Number HostArithmetic::from_integer(const Term& integer, unsigned size) {
  if (size == 8) return QuickArithmetic::from_integer(integer);
  const Value value = compute(kFloatFromInteger, {integer.emit(d_)});
  return number_of({bits_of(value), static_cast<int>(8 * size), size == 2, value});
}

Number HostArithmetic::finish(Value result, int reach, const Double& a, const Double& b,
                              const std::function<Term()>& error) {
  const Term bits = bits_of(result);
  const auto has_grown = [bits, error] {
    const Term lost = error();
    return choose(magnitude_of(lost), (lost ^ bits) >> 63, 0);
  };
  if (!rounds_to_single_) {
    rounded_up_ = has_grown;
    return number_of({bits, reach, false, result});
  }
  // Rounding twice goes wrong only at a tie that the first rounding made, which it cannot from single operands.
  constexpr unsigned kToTop = 64 - kBeyondSingle;
  if (!a.is_single || !b.is_single)
    quick_.give_up_if(choose(bits << kToTop ^ kTopBit, 0, (a.bits | b.bits) << kToTop));
  const Term single =
      (bits + ir::low_bits(kBeyondSingle - 1) + (bits >> kBeyondSingle & 1)) & ~ir::low_bits(kBeyondSingle);
  rounded_up_ = [=] { return choose(single ^ bits, is_below(bits, single), has_grown()); };
  return number_of({single, reach, true});
}

Number HostArithmetic::add(Double& a, Double& b, bool subtracts) {
  for (Double* term : {&a, &b}) {
    if (term->reach + kStrayOfSum > kFurthest) require_moderate(*term);
  }
  const Value x = value_of(a);
  const Value y = value_of(b);
  const uint8_t sign = subtracts ? ir::kNegateLast : 0;
  const Value sum = compute(kFloatAdd, {x, y}, sign);
  return finish(sum, std::max(a.reach, b.reach) + kStrayOfSum, a, b, [=, this] {
    // Knuth's TwoSum: what the sum has left out of each term.
    const Value from_y = difference(sum, x);
    const Value rest_of_x = difference(x, difference(sum, from_y));
    const Value excess_of_y = compute(kFloatAdd, {from_y, y}, sign ^ ir::kNegateLast);
    return bits_of(difference(rest_of_x, excess_of_y));
  });
}

Number HostArithmetic::multiply(Double& a, Double& b) {
  const Value x = value_of(a);
  const Value y = value_of(b);
  const Value product = compute(kFloatMul, {x, y});
  return finish(product, a.reach + b.reach + 1, a, b,
                [=, this] { return bits_of(compute(kFloatMulAdd, {x, y, product}, ir::kNegateLast)); });
}

Number HostArithmetic::divide(Double& a, Double& b) {
  quick_.give_up_if(is_below(magnitude_of(b.bits), 1));
  const Value x = value_of(a);
  const Value y = value_of(b);
  const Value quotient = compute(kFloatDiv, {x, y});
  return finish(quotient, a.reach + b.reach + 1, a, b, [=, this, divisor = b.bits] {
    return bits_of(compute(kFloatMulAdd, {quotient, y, x}, ir::kNegateProduct)) ^ (divisor & kTopBit);
  });
}

Number HostArithmetic::apply(abi::X87Operation operation, Number& top, Number& other) {
  using Operation = abi::X87Operation;
  Double& a = double_of(top);
  Double& b = double_of(other);
  switch (operation) {
    case Operation::kAdd: return add(a, b, false);
    case Operation::kSubtract: return add(a, b, true);
    case Operation::kSubtractReversed: return add(b, a, true);
    default: break;
  }
  for (Double* factor : {&a, &b}) {
    if (a.reach + b.reach >= kFurthest) require_moderate(*factor);
  }
  return operation == Operation::kMultiply ? multiply(a, b)
         : operation == Operation::kDivide ? divide(a, b)
                                           : divide(b, a);
}

Number HostArithmetic::square_root(Number& number) {
  Double& square = double_of(number);
  quick_.give_up_if(square.bits & kTopBit);
  const Value x = value_of(square);
  const Value root = compute(kFloatSqrt, {x});
  return finish(root, (square.reach / 2) + 1, square, square,
                [=, this] { return bits_of(compute(kFloatMulAdd, {root, root, x}, ir::kNegateProduct)); });
}

Term HostArithmetic::to_float(Number& number, unsigned size) {
  Double& source = double_of(number);
  rounded_up_ = [] { return Term(0); };
  if (size == 8) return source.bits;
  // The exponents of a single that stays normal and finite, however it is rounded.
  constexpr uint64_t kLeast = magnitude_of_power(-126);
  constexpr uint64_t kBeyond = magnitude_of_power(127);
  const Term magnitude = magnitude_of(source.bits);
  quick_.give_up_if(choose(magnitude, is_below(kBeyond - kLeast - 1, magnitude - kLeast), 0));
  const Value single = compute(kFloatNarrow, {value_of(source)});
  if (!source.is_single) {
    rounded_up_ = [this, single, exact = source.bits] {
      return is_below(exact, bits_of(compute(kFloatWiden, {single}, 0, 4)));
    };
  }
  return d_.emit(kExtractLane, 4, {single});
}

Term HostArithmetic::compare(const Number& a, const Number& b) {
  // These ascend as the numbers do, and both zeros have one.
  const auto rank = [](const Number& number) {
    const Term& bits = number.host.value().bits;
    return choose(magnitude_of(bits), bits ^ (sign_mask(bits) | kTopBit), kTopBit);
  };
  const std::array ranks = {rank(a), rank(b)};
  return choose(ranks[0] ^ ranks[1], is_below(ranks[1], ranks[0]) << 1, 1);
}

}  // namespace transom::opdispatcher::x87
