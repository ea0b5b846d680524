// Expressions on 64-bit integers, in C++'s own notation: the Word of loader/abi/long_arithmetic.h.
//
// A Term emits nothing until its value is asked for, and then its parts in a fixed order. So the order in which
// a compiler evaluates operands does not show in the IR.
#pragma once

#include <array>
#include <memory>

#include "ir/builder.h"

namespace transom::opdispatcher {

class Term {
 public:
  Term() = default;
  // NOLINTBEGIN(google-explicit-constructor): numbers and values mix with terms
  Term(ir::Value value);
  Term(uint64_t number);
  // NOLINTEND(google-explicit-constructor)

  // Each part is emitted once, so later blocks that ask must be ones that the value reaches.
  ir::Value emit(ir::Builder& builder) const;

  friend Term operator+(const Term& a, const Term& b) { return {ir::Op::kAdd, a, b}; }
  friend Term operator-(const Term& a, const Term& b) { return {ir::Op::kSub, a, b}; }
  friend Term operator*(const Term& a, const Term& b) { return {ir::Op::kMul, a, b}; }
  friend Term operator/(const Term& a, const Term& b) { return {ir::Op::kDiv, a, b}; }
  friend Term operator&(const Term& a, const Term& b) { return {ir::Op::kAnd, a, b}; }
  friend Term operator|(const Term& a, const Term& b) { return {ir::Op::kOr, a, b}; }
  friend Term operator^(const Term& a, const Term& b) { return {ir::Op::kXor, a, b}; }
  friend Term operator<<(const Term& a, const Term& count) { return {ir::Op::kShl, a, count}; }
  friend Term operator>>(const Term& a, const Term& count) { return {ir::Op::kShr, a, count}; }
  friend Term operator~(const Term& a) { return a ^ ~uint64_t{0}; }

  friend Term shift_up(const Term& a, const Term& count) { return a << count; }
  friend Term shift_down(const Term& a, const Term& count) { return a >> count; }
  friend Term sign_mask(const Term& a) { return {ir::Op::kSar, a, 63}; }
  friend Term count_leading_zeros(const Term& a) { return {ir::Op::kLeadingZeros, a, {}}; }
  friend Term high_product(const Term& a, const Term& b) { return {ir::Op::kMulHigh, a, b}; }
  friend Term is_below(const Term& a, const Term& b) { return {ir::Op::kTest, a, b}; }
  friend Term choose(const Term& truth, const Term& a, const Term& b) { return {ir::Op::kSelect, truth, a, b}; }

 private:
  struct Node;

  Term(ir::Op op, const Term& a, const Term& b, const Term& c = {});

  std::shared_ptr<Node> node_;
};

}  // namespace transom::opdispatcher
