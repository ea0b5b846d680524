// The operations whose results are exact or correctly rounded.
#pragma once

#include "loader/x87/extended.h"

namespace transom::x87 {

Extended add(Context& context, Extended a, Extended b);
Extended subtract(Context& context, Extended a, Extended b);
Extended multiply(Context& context, Extended a, Extended b);
Extended divide(Context& context, Extended a, Extended b);
Extended square_root(Context& context, Extended a);
// Of a positive number, before rounding.
Wide exact_root(Finite value);
Extended round_to_integer(Context& context, Extended a);
// a * 2^b, with b truncated.
Extended scale(Context& context, Extended a, Extended b);

// fprem and fprem1. They raise C2 if the reduction is incomplete, else the quotient's low bits in C0, C3 and
// C1.
Extended truncated_remainder(Context& context, Extended a, Extended b);
Extended nearest_remainder(Context& context, Extended a, Extended b);

// What an instruction leaves in place of its operand, and what it pushes.
struct ResultPair {
  Extended replaced;
  Extended pushed;
};

// The exponent and the significand.
ResultPair extract(Context& context, Extended a);

// As condition codes, which shifted right by eight are also CF, PF and ZF.
enum class Relation : uint16_t {
  kGreater = 0,
  kLess = abi::kX87C0,
  kEqual = abi::kX87C3,
  kUnordered = abi::kX87C0 | abi::kX87C2 | abi::kX87C3,
};

// Whether a quiet NaN is an invalid operand.
enum class Comparison : uint8_t { kSignalling, kQuiet };

Relation compare(Context& context, Extended a, Extended b, Comparison kind);

// Enough for normal numbers.
constexpr Relation compare_encodings(Extended a, Extended b) {
  if (a.negative() != b.negative()) return a.negative() ? Relation::kLess : Relation::kGreater;
  if (a.head == b.head && a.significand == b.significand) return Relation::kEqual;
  const bool smaller = a.head != b.head ? a.head < b.head : a.significand < b.significand;
  return smaller != a.negative() ? Relation::kLess : Relation::kGreater;
}

}  // namespace transom::x87
