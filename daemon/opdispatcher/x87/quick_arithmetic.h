// 80-bit numbers as IR, for the usual case: ordinary ones, rounded to the nearest of 64 bits. Anything else
// gives up, by a branch to a block that must start afresh. The arithmetic itself is the loader's too: see
// loader/abi/long_arithmetic.h.
#pragma once

#include <optional>

#include "daemon/opdispatcher/dispatcher.h"
#include "daemon/opdispatcher/term.h"
#include "loader/abi/long_arithmetic.h"

namespace transom::opdispatcher::x87 {

// A zero or a normal number of the host's: see HostArithmetic.
struct Double {
  Term bits;
  int reach = 0;               // unless it is zero, it lies within 2^±reach
  bool is_single = false;      // known to have no more than 24 significant bits
  Value value = ir::kNoValue;  // a vector, once one has been needed
};

struct Number {
  Term significand;
  Term head;  // the sign and the exponent; bits from 16 up may be anything
  // Known to be zero, or normal and within 2^±8192. Sums may stray from there by 66 each, for the
  // length of a run. No operation on two such numbers can wrap the exponent back into that range.
  bool is_ordinary = false;
  std::optional<Double> host = std::nullopt;  // the same number
};

class QuickArithmetic {
 public:
  QuickArithmetic(Dispatcher& d, ir::BlockId fallback) : d_(d), fallback_(fallback) {}

  void give_up_if(const Term& truth);
  void require_ordinary(Number& number);
  // Zero, or normal with any exponent.
  void require_comparable(const Number& number);
  // Ordinary and not zero, as a divisor must be.
  void require_normal(Number& number);

  Number from_float(const Term& bits, unsigned size);
  // Of one that is known to be zero or normal.
  static Number from_normal_float(const Term& bits, unsigned size);
  static Number from_integer(const Term& integer);
  static Number negated(const Number& number);
  static Number absolute(const Number& number);

  // These take ordinary numbers. They do not set the inexact flag.
  Number add(const Number& a, const Number& b);
  Number multiply(const Number& a, const Number& b);
  Number divide(const Number& a, const Number& b);
  Term to_float(const Number& number, unsigned size);
  Term to_integer(const Number& number, unsigned size, const Term& truncates);
  // Of comparable numbers: 0 for less, 1 for equal and 2 for greater.
  static Term compare(const Number& a, const Number& b);

  // 1 if the last result grew in magnitude by rounding, else 0.
  [[nodiscard]] Term rounded_up() const { return rounded_up_; }

 private:
  void require_top_bit(const Term& word);
  Number finish(const abi::Unrounded<Term>& exact, const Term& head, const Term& head_of_zero,
                bool may_leave_range);

  Dispatcher& d_;
  ir::BlockId fallback_;
  Term rounded_up_;
};

}  // namespace transom::opdispatcher::x87
