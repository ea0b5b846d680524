// 80-bit arithmetic as IR, for the usual case: ordinary numbers, rounded to the nearest of 64 bits. Anything
// else gives up, by a branch to a block that must start afresh.
//
// Arguments come in braced lists, which run in order, so calls may nest.
#pragma once

#include "daemon/opdispatcher/dispatcher.h"

namespace transom::opdispatcher::x87 {

struct Number {
  Value significand = ir::kNoValue;
  Value head = ir::kNoValue;  // the sign and the exponent; bits from 16 up may be anything
  // Known to be zero, or normal and within 2^±8192. No operation on two of those can wrap the exponent.
  bool is_ordinary = false;
};

class QuickArithmetic {
 public:
  // `status` is the unit's status word. A result may be inexact only if that flag is set already.
  QuickArithmetic(Dispatcher& d, ir::BlockId fallback, Value status);

  Value operator()(Op op, std::array<Value, 3> args) { return d_.emit(op, 8, args); }
  Value k(uint64_t number) { return d_.constant(number); }
  void give_up_if(Value truth);
  void require_ordinary(Number& number);

  Number from_float(Value bits, unsigned size);
  Number from_integer(Value integer);
  Number negated(const Number& number);
  Number absolute(const Number& number);

  // These take ordinary numbers.
  Number add(const Number& a, const Number& b);
  Number multiply(const Number& a, const Number& b);
  Number divide(const Number& a, const Number& b);
  Value to_float(const Number& number, unsigned size);
  // 0 for less, 1 for equal and 2 for greater.
  Value compare(const Number& a, const Number& b);

  // 1 if the last result grew in magnitude by rounding, else 0.
  [[nodiscard]] Value rounded_up() const { return rounded_up_; }

 private:
  struct Wide {
    Value high;
    Value low;
  };

  Value sign_of(Value head);
  Value exponent_of(const Number& number);
  Value is_smaller(const Number& a, const Number& b);
  Wide shift_right_sticky(Value significand, Value count);
  Value round(Wide exact);
  Number finish(Wide exact, Value head);

  Dispatcher& d_;
  ir::BlockId fallback_;
  Value must_be_exact_;  // all ones, or zero
  Value rounded_up_ = ir::kNoValue;
};

}  // namespace transom::opdispatcher::x87
