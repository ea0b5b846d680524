#include "backends/aarch64/selection.h"

namespace transom::aarch64 {
namespace {

Reg select_by_family(Selection& s, const ir::Instruction& instruction) {
  if (is_vector_op(instruction.op)) {
    const Reg result = select_vector(s, instruction);
    if (instruction.op == Op::kExtractLane && s.code.last().d == result) s.code.last().order = Order::kLook;
    return result;
  }
  return stays_in_place(instruction.op) ? select_memory(s, instruction) : select_integer(s, instruction);
}

}  // namespace

Selection::Selection()
    : values(code,
             [this](const ir::Instruction& instruction) { return select_by_family(*this, instruction); }) {}

Selection::State Selection::save() const {
  return {code.constants, code.vector_constants, values.bound, values.definition_count(), flags.state, begun};
}

void Selection::restore(const State& state) {
  code.constants = state.constants;
  code.vector_constants = state.vector_constants;
  values.bound = state.bound;
  values.keep_definitions(state.definitions);
  flags.state = state.flags;
  begun = state.begun;
}

uint8_t Selection::state_point(const ir::Instruction& instruction) {
  flags.provide(instruction.live_flags, FlagTracker::Form::kEither);
  const bool direct =
      (instruction.live_flags & ir::kCarry) != 0 && flags.state.form == FlagTracker::Form::kDirect;
  return kIsPoint | (instruction.replay ? kReplay : 0) | (direct ? kDirectCarry : 0) |
         (instruction.guest == begun || instruction.is_inlined ? kMidway : 0) |
         ((instruction.live_flags & kNzcv) == 0 ? kNzcvIsDead : 0);
}

}  // namespace transom::aarch64
