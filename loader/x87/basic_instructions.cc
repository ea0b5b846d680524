#include "loader/x87/basic_instructions.h"

#include "loader/x87/arithmetic.h"
#include "loader/x87/exact.h"

namespace transom::x87 {
namespace {

using enum abi::X87Operation;

Extended apply(Context& context, Opcode opcode, Extended top, Extended other) {
  switch (opcode.operation()) {
    case kAdd: return add(context, top, other);
    case kMultiply: return multiply(context, top, other);
    case kSubtract: return subtract(context, top, other);
    case kSubtractReversed: return subtract(context, other, top);
    case kDivide: return divide(context, top, other);
    default: return divide(context, other, top);
  }
}

[[gnu::noinline]] void combine_in_general(abi::X87State& unit, Opcode opcode, Extended other,
                                          unsigned destination, bool pops) {
  RegisterStack stack(unit);
  const Extended result = stack.require(0) ? apply(stack.context(), opcode, stack.get(0), other) : kIndefinite;
  if (stack.proceeds()) {
    stack.set(destination, result);
    stack.pop(pops);
  }
  stack.finish();
}

Wide apply_exactly(abi::X87Operation operation, Finite top, Finite other) {
  if (operation == kMultiply) return exact_product(top, other);
  if (operation == kDivide || operation == kDivideReversed) {
    if (operation == kDivideReversed) std::swap(top, other);
    return exact_quotient(top, other);
  }
  if (operation == kSubtract) other.negative = !other.negative;
  if (operation == kSubtractReversed) top.negative = !top.negative;
  return exact_sum(top, other);
}

}  // namespace

// Normal operands and a normal result in the default mode take no call and no stack frame.
[[gnu::flatten]] void combine_with_top(abi::X87State& unit, Opcode opcode, Extended other, unsigned destination,
                                       bool pops) {
  RegisterStack stack(unit);
  const Extended top = stack.get(0);
  if (stack.context().is_plain() && !stack.is_empty(0) && top.is_normal() && other.is_normal()) [[likely]] {
    const Wide exact = apply_exactly(opcode.operation(), unpack_normal(top), unpack_normal(other));
    if (rounds_plainly(exact, kExtended)) [[likely]] {
      stack.set(destination, round_plainly(stack.context(), exact, kExtended));
      if (pops) stack.pop();
      return stack.finish_plainly();
    }
  }
  combine_in_general(unit, opcode, other, destination, pops);
}

}  // namespace transom::x87
