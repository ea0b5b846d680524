// 80-bit numbers as IR, for the usual case: ordinary ones, rounded to the nearest of 64 bits. Anything else
// gives up, by a branch to a block that must start afresh. The arithmetic itself is the loader's too: see
// loader/abi/long_arithmetic.h.
#pragma once

#include "daemon/opdispatcher/dispatcher.h"
#include "daemon/opdispatcher/term.h"
#include "loader/abi/long_arithmetic.h"

namespace transom::opdispatcher::x87 {

struct Number {
  Term significand;
  Term head;  // the sign and the exponent; bits from 16 up may be anything
  // Known to be zero, or normal and within 2^±8192. No operation on two of those can wrap the exponent.
  bool is_ordinary = false;
};

class QuickArithmetic {
 public:
  QuickArithmetic(Dispatcher& d, ir::BlockId fallback) : d_(d), fallback_(fallback) {}

  void give_up_if(const Term& truth);
  void require_ordinary(Number& number);

  Number from_float(const Term& bits, unsigned size);
  static Number from_integer(const Term& integer);
  static Number negated(const Number& number);
  static Number absolute(const Number& number);

  // These take ordinary numbers.
  Number add(const Number& a, const Number& b);
  Number multiply(const Number& a, const Number& b);
  Number divide(const Number& a, const Number& b);
  Term to_float(const Number& number, unsigned size);
  // 0 for less, 1 for equal and 2 for greater.
  static Term compare(const Number& a, const Number& b);

  // Whether any result may be inexact. Nothing here sets that flag.
  [[nodiscard]] bool has_rounded() const { return has_rounded_; }
  // 1 if the last result grew in magnitude by rounding, else 0.
  [[nodiscard]] Term rounded_up() const { return rounded_up_; }

 private:
  void require_top_bit(const Term& word);
  Term round(const abi::Long<Term>& exact);
  Number finish(const abi::Unrounded<Term>& exact, const Term& head, const Term& head_of_zero);

  Dispatcher& d_;
  ir::BlockId fallback_;
  bool has_rounded_ = false;
  Term rounded_up_;
};

}  // namespace transom::opdispatcher::x87
