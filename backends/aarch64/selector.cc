#include "backends/aarch64/selector.h"

#include <algorithm>

#include "backends/aarch64/conditions.h"
#include "backends/aarch64/immediates.h"
#include "ir/trees.h"

namespace transom::aarch64 {
namespace {

using Form = FlagTracker::Form;
using enum Opcode;

Reg home(ir::Slot slot) { return slot < ir::vector_slot(0) ? gpr(slot) : vector(slot - ir::vector_slot(0)); }

// No user can absorb it, and a long chain of such vectors that waited for its last user would keep all its
// operands in registers.
bool is_shared_step(const ir::Instruction& instruction) {
  return instruction.uses > 1 && instruction.type == ir::Type::kVector && instruction.args[1] != kNoValue &&
         instruction.op != Op::kShuffle && instruction.op != Op::kVectorConstant;
}

}  // namespace

void Selector::run(const ir::Function& source, const Target& target, Function& out) {
  out.address = source.address;
  s_.code.begin(out, target);
  s_.values.begin(source);
  layout_.begin(source, out);
  control_.begin(source);
  ir::walk_trees<Inherited>(source, [&](BlockId id, Inherited& inherited) { select_block(id, inherited); });
  layout_.finish();
}

void Selector::bind_parameters(const ir::Block& head) {
  for (Value phi = head.last_phi; phi != kNoValue; phi = Value(s_[phi].imm)) {
    const ir::Slot slot = s_[phi].aux;
    if (slot == ir::kFlagsSlot) {
      s_.flags.enter(phi, head.live_flags);
    } else {
      s_.values.bound[slot] = phi;
      s_.values.define(phi, s_.code.emit({.opcode = kBind,
                                          .d = is_vector(home(slot)) ? s_.code.new_vector() : s_.code.new_gpr(),
                                          .imm = home(slot)}));
    }
  }
}

void Selector::select_block(BlockId id, Inherited& inherited) {
  const ir::Block& block = s_.values.source().blocks[id];
  block_ = id;
  deferred_.clear();
  s_.restore(inherited.state);
  s_.code.guest = block.guest;
  control_.begin_block(id, inherited.parent);
  if (block.is_head()) {
    // The blocks of one guest instruction may meet here.
    s_.begun = block.guest;
    bind_parameters(block);
  } else if (block.live_flags != 0) {
    look_ahead_for_flags(block.begin);
  }

  for (const ir::Instruction& instruction : std::span(&s_[Value(block.begin)], &s_[block.terminator()])) {
    if (!belongs_to_block(instruction.op)) continue;
    s_.code.guest = instruction.guest;
    if (stays_in_place(instruction.op)) {
      select_in_place(s_.values.source().value_of(instruction));
      s_.begun = instruction.guest;
    } else if (instruction.unstored || is_shared_step(instruction)) {
      defer(s_.values.source().value_of(instruction));
    }
  }
  control_.end_block(id);
  inherited = {s_.save(), id};
}

// A result that reaches no guest register is worth leaving to a sole user, but not for long.
void Selector::defer(Value value) {
  constexpr size_t kMostDeferred = 4;
  const ir::Instruction& instruction = s_[value];
  const bool is_offset = instruction.op == Op::kAdd && s_.values.constant_of(instruction.args[1]);
  const bool gives_flags = has(s_[Value(value + 1)].op, ir::kFlagsOfResult);
  if (instruction.uses > 1 && !is_offset && !gives_flags) {
    s_.values.use(value);
    return;
  }
  if (deferred_.size() == kMostDeferred) {
    if (!s_.values.is_absorbed(deferred_[0]) || s_[deferred_[0]].uses > 1) s_.values.use(deferred_[0]);
    std::shift_left(deferred_.begin(), deferred_.end(), 1);
    deferred_.pop_back();
  }
  deferred_.push_back(value);
}

// Selects the deferred values that would otherwise keep this one alive.
void Selector::select_dependants(Value overwritten) {
  const auto uses_it = [&](Value user) { return std::ranges::count(s_[user].args, overwritten) != 0; };
  for (const Value value : deferred_) {
    if (s_.values.is_absorbed(value) || s_.values.is_selected(value)) continue;
    if (uses_it(value) || std::ranges::any_of(s_[value].args, [&](Value argument) {
          return !s_.values.is_selected(argument) && uses_it(argument);
        })) {
      s_.values.use(value);
    }
  }
}

void Selector::store_context(const ir::Instruction& store) {
  const Value value = store.args[0];
  const Value old = s_.values.bound[store.aux];
  const auto known = s_.values.constant_of(value);
  const auto known_vector = ir::vector_constant_of(s_, value);
  // A short one is made afresh, directly in its home.
  const Reg reg =
      known_vector ? make_vector_constant(s_, *known_vector)
      : known && !is_long_constant(*known)
          ? s_.code.emit(
                {.opcode = kMoveImmediate, .d = s_.code.new_gpr(), .imm = static_cast<int64_t>(*known)})
          : s_.values.use(value);
  if (known.value_or(0) != 0 || known_vector) s_.values.define(value, reg);
  if (!deferred_.empty() && old != kNoValue && std::ranges::count(s_.values.bound, old) == 1)
    select_dependants(old);
  s_.values.bound[store.aux] = value;
  s_.code.emit({.opcode = kAssign, .n = reg, .imm = home(store.aux)});
}

void Selector::select_in_place(Value value) {
  const ir::Instruction& instruction = s_[value];
  switch (instruction.op) {
    case Op::kStoreContext:
      if (instruction.aux < ir::kFirstStateSlot) return store_context(instruction);
      break;
    case Op::kStoreFlags: {
      for (const Value waiting : deferred_) {
        const ir::Instruction& user = s_[waiting];
        if (user.op == Op::kTest || user.op == Op::kSelect) s_.values.use(waiting);
      }
      s_.flags.state.guest = value;
      if (s_[instruction.args[0]].op == Op::kCarryFlags) s_.flags.provide(instruction.aux, Form::kEither);
      return look_ahead_for_flags(value + 1);
    }
    case Op::kCompareFloat: return s_.flags.compare_floats(value);
    case Op::kTrapIf: return control_.select_trap_if(instruction);
    default: break;
  }
  s_.values.select_now(value);
}

// Computes the flags now if this block is going to need them: their operands are still in registers, and the
// instruction that gives the guest's result may give them too.
void Selector::look_ahead_for_flags(uint32_t from) {
  ir::FlagMask needed = 0;
  Form form = Form::kEither;
  Value by_value = kNoValue;
  std::array<Value, abi::kGuestRegisters> bound;
  std::copy_n(s_.values.bound.begin(), bound.size(), bound.begin());
  const ir::Block& block = s_.values.source().blocks[block_];
  for (auto value = Value(from); value < block.end; value = Value(value + 1)) {
    const ir::Instruction& instruction = s_[value];
    if (instruction.op == Op::kStoreFlags) break;
    if (instruction.op == Op::kStoreContext && instruction.aux < bound.size())
      bound[instruction.aux] = instruction.args[0];
    if (instruction.op == Op::kTest) {
      const ir::FlagMask mask = flags_read_by(ir::Condition(instruction.aux));
      const bool is_of_guest =
          ir::flags_source(s_.values.source(), s_.flags.state.guest, mask) == instruction.args[0];
      if (s_[block.terminator()].args[0] == value) by_value = value_to_test(s_, instruction);
      const bool survives = std::ranges::count(bound, by_value) != 0 || !s_.values.is_available(by_value);
      const Op leaf = s_[instruction.args[0]].op;
      if (is_of_guest && (by_value == kNoValue || !survives) && leaf != Op::kCompareFloat && leaf != Op::kPhi)
        needed |= mask & ~(ir::kParity | ir::kAdjust);
    } else if (has(instruction.op, ir::kFaults)) {
      needed |= instruction.live_flags;
      break;
    } else if (has(instruction.op, ir::kEnds) && !control_.defers_flags(block_)) {
      const ir::FlagMask physical =
          has(instruction.op, ir::kLeaves) ? instruction.aux : control_.flags_before_branch(block_);
      needed |= physical;
      if (physical != 0 && instruction.op != Op::kBranch) form = Form::kInverted;
    }
  }
  s_.flags.provide(needed, form);
}

}  // namespace transom::aarch64
