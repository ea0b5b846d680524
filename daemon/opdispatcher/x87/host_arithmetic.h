// Under 53-bit and 24-bit precision control, x87 arithmetic is the host's on doubles, as long as the operands
// are doubles and nothing comes near the ends of their range. Whatever else gives up, as in QuickArithmetic.
//
// The only flag that this can raise on the host is inexact, which must not reach MXCSR: see loader/abi/mxcsr.h.
#pragma once

#include <functional>

#include "daemon/opdispatcher/x87/quick_arithmetic.h"
#include "loader/abi/x87_opcode.h"

namespace transom::opdispatcher::x87 {

class HostArithmetic {
 public:
  HostArithmetic(Dispatcher& d, QuickArithmetic& quick, bool rounds_to_single)
      : d_(d), quick_(quick), rounds_to_single_(rounds_to_single) {}

  Number from_float(const Term& bits, unsigned size);
  Number from_integer(const Term& integer, unsigned size);
  Number apply(abi::X87Operation operation, Number& top, Number& other);
  Number square_root(Number& number);

  // These two take numbers that have a double.
  Term to_float(Number& number, unsigned size);
  // As QuickArithmetic's.
  static Term compare(const Number& a, const Number& b);

  // Emits what QuickArithmetic::rounded_up gives, for the last result. That is seldom needed.
  [[nodiscard]] const std::function<Term()>& rounded_up() const { return rounded_up_; }

 private:
  Value compute(Op op, std::array<Value, 3> arguments, uint8_t options = 0, unsigned size = 8);
  Value difference(Value a, Value b) { return compute(Op::kFloatAdd, {a, b}, ir::kNegateLast); }
  Term bits_of(Value value) { return d_.emit(Op::kExtractLane, 8, {value}); }
  Value value_of(Double& number);
  void require_moderate(Double& number);
  Double& double_of(Number& number);

  Number add(Double& a, Double& b, bool subtracts);
  Number multiply(Double& a, Double& b);
  Number divide(Double& a, Double& b);
  // `error` emits a double with the sign of the exact result less this one, or a zero.
  Number finish(Value result, int reach, const Double& a, const Double& b, const std::function<Term()>& error);

  Dispatcher& d_;
  QuickArithmetic& quick_;
  bool rounds_to_single_;
  std::function<Term()> rounded_up_;
};

}  // namespace transom::opdispatcher::x87
