// The register stack for the length of one instruction: tags, stack faults, and what unmasked exceptions
// withhold.
#pragma once

#include "loader/abi/x87_opcode.h"
#include "loader/abi/x87_state.h"
#include "loader/x87/extended.h"

namespace transom::x87 {

using Opcode = abi::X87Opcode;

inline constexpr uint16_t kConditionCodes = abi::kX87C0 | abi::kX87C1 | abi::kX87C2 | abi::kX87C3;

inline unsigned physical_number(const abi::X87State& state, unsigned stack_index) {
  return ((state.status >> abi::kX87TopShift) + stack_index) & 7;
}

class RegisterStack {
 public:
  explicit RegisterStack(abi::X87State& state)
      : state_(state), context_{state.control}, top_(physical_number(state, 0)) {}

  Context& context() { return context_; }

  [[nodiscard]] bool is_empty(unsigned index) const { return (state_.in_use >> physical(index) & 1) == 0; }

  [[nodiscard]] Extended get(unsigned index) const {
    const abi::X87Register& value = state_.registers[physical(index)];
    return {value.significand, value.sign_and_exponent};
  }

  // Whether the register holds an operand. If not, raises a stack underflow.
  bool require(unsigned index) {
    if (!is_empty(index)) [[likely]]
      return true;
    context_.raised = abi::kX87Invalid | abi::kX87StackFault;
    return false;
  }

  // The register's value; or a stack underflow, and the indefinite value that stands in.
  Extended read(unsigned index) { return require(index) ? get(index) : kIndefinite; }

  // Whether a push has room. If not, raises a stack overflow.
  bool require_room() {
    if (is_empty(7)) [[likely]]
      return true;
    context_.raised = abi::kX87Invalid | abi::kX87StackFault | abi::kX87C1;
    return false;
  }

  // Whether the instruction takes effect. An unmasked exception that is found before the operation stops it,
  // and with it whatever the operation would have raised.
  bool proceeds() {
    constexpr uint32_t kEarly = abi::kX87Invalid | abi::kX87Denormal | abi::kX87ZeroDivide;
    if ((context_.raised & ~context_.control & kEarly) == 0) [[likely]]
      return true;
    if ((context_.raised & abi::kX87StackFault) == 0) context_.raised &= kEarly;
    return false;
  }

  void set(unsigned index, Extended value) {
    abi::X87Register& target = state_.registers[physical(index)];
    target.significand = value.significand;
    target.sign_and_exponent = static_cast<uint16_t>(value.head);
    state_.in_use |= 1 << physical(index);
  }
  void free(unsigned index) { state_.in_use &= ~(1 << physical(index)); }
  void rotate(unsigned steps) { top_ = physical(steps); }
  void push(Extended value) {
    rotate(7);
    set(0, value);
  }
  void pop(unsigned count = 1) {
    for (; count > 0; --count) {
      free(0);
      rotate(1);
    }
  }

  // Writes the status word. `defined` names the condition codes that the instruction sets or clears.
  void finish(uint16_t defined = abi::kX87C1) {
    if (context_.raised & ~context_.control & abi::kX87Exceptions) context_.raised |= abi::kX87Pending;
    finish_plainly(defined);
  }
  // The same, when nothing unmasked was raised.
  void finish_plainly(uint16_t defined = abi::kX87C1) {
    state_.status = (state_.status & ~(defined | abi::kX87Top)) | context_.raised | top_ << abi::kX87TopShift;
  }

 private:
  [[nodiscard]] unsigned physical(unsigned index) const { return (top_ + index) & 7; }

  abi::X87State& state_;
  Context context_;
  unsigned top_;
};

}  // namespace transom::x87
