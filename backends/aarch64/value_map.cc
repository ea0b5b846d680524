#include "backends/aarch64/value_map.h"

#include <algorithm>
#include <ranges>

namespace transom::aarch64 {

using enum Opcode;

void ValueMap::begin(const ir::Function& source) {
  source_ = &source;
  values_.assign(source.instructions.size(), {});
  definitions_.clear();
}

void ValueMap::keep_definitions(uint32_t count) {
  for (const auto [value, replaced] : std::views::reverse(std::span(definitions_).subspan(count)))
    values_[value] = {replaced};
  definitions_.resize(count);
}

Reg ValueMap::select_now(Value value) {
  const Reg reg = select_((*this)[value]);
  return reg == kNoReg ? reg : define(value, reg);
}

Reg ValueMap::select_pure(Value value) {
  const ir::Instruction& instruction = (*this)[value];
  if (instruction.op == Op::kConstant) return code_.constant(instruction.imm);
  require(is_computation(instruction.op) || instruction.op == Op::kAddress, "a value is used before its place");
  const int32_t user = std::exchange(code_.guest, instruction.guest);
  const Reg reg = select_now(value);
  code_.guest = user;
  return reg;
}

bool ValueMap::is_available(Value value) const {
  const auto end = bound.begin() + abi::kGuestRegisters;
  return constant_of(value) || std::find(bound.begin(), end, value) != end;
}

Reg ValueMap::copy_into(Reg destination, Value value) {
  const ir::Instruction& instruction = (*this)[value];
  if (instruction.op == Op::kConstant)
    return code_.emit(
        {.opcode = kMoveImmediate, .d = destination, .imm = static_cast<int64_t>(instruction.imm)});
  if (!is_selected(value) && instruction.uses == 1 && !is_vector_op(instruction.op)) {
    const uint32_t first_new = code_.register_limit();
    const Reg reg = select_(instruction);
    Inst& last = code_.last();
    const bool is_ours = reg >= first_new && last.d == reg &&
                         (last.opcode != kAdrp || instruction.op == Op::kRelocated) &&
                         last.opcode != kMoveImmediate && !has(last.opcode, kTied | kEarlyResult) &&
                         (definitions_.empty() || values_[definitions_.back().value].reg != reg);
    if (is_ours) return last.d = destination;
    define(value, reg);
  }
  return code_.emit({.opcode = kMove, .d = destination, .n = use(value)});
}

}  // namespace transom::aarch64
