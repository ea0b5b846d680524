#include "backends/aarch64/selector.h"

#include <algorithm>
#include <ranges>

#include "backends/aarch64/immediates.h"
#include "backends/aarch64/return_pair.h"
#include "backends/aarch64/switches.h"
#include "ir/trees.h"

namespace transom::aarch64 {
namespace {

using Form = FlagTracker::Form;
using enum Opcode;

constexpr ir::OpSet kStaysInPlace([](Op op) { return !is_pure(op) || op == Op::kLoadContext; });

Reg home(ir::Slot slot) { return slot < ir::vector_slot(0) ? gpr(slot) : vector(slot - ir::vector_slot(0)); }

}  // namespace

void Selector::run(const ir::Function& source, const Target& target, Function& out) {
  source_ = &source;
  target_ = target;
  out_ = &out;
  out.address = source.address;
  out.instructions.clear();
  out.order.clear();
  out.blocks.assign(source.blocks.size(), {});
  out.register_limit = kFirstVirtual;
  values_.clear();
  values_.resize(source.instructions.size());
  definitions_.clear();
  traps_.clear();
  defers_flags_ = switches_defer_flags(source);
  find_blocks_with_saved_pair(source, saves_pair_);

  placements_.assign(source.blocks.size(), {});
  for (uint32_t position = 0; position < source.layout.size(); ++position) {
    const BlockId id = source.layout[position];
    placements_[id].position = position;
    for (const BlockId successor : source.blocks[id].successors) {
      if (successor != kNoBlock && placements_[successor].position <= position)
        placements_[successor].is_loop_head = true;
    }
  }

  ir::walk_trees<Inheritance>(source, [&](BlockId id, Inheritance& inherited) { select_block(id, inherited); });
  finish_layout();
}

void Selector::finish_layout() {
  for (Inst trap : traps_) {
    const BlockId id = std::exchange(trap.a, kNoReg);
    begin_block(id, kNoBlock);
    out_->instructions.push_back(trap);
    end_block(id);
  }
  for (const BlockId id : std::views::reverse(out_->order)) {
    Block& block = out_->blocks[id];
    block.tree_end = std::max(block.tree_end, block.end);
    if (block.parent == kNoBlock) continue;
    uint32_t& parents_end = out_->blocks[block.parent].tree_end;
    parents_end = std::max(parents_end, block.tree_end);
  }
  ir::Scratch<bool> placed(out_->blocks.size());
  out_->layout.clear();
  for (const BlockId id : source_->layout) {
    out_->layout.push_back(id);
    if (const BlockId follower = placements_[id].follower; follower != kNoBlock)
      placed[out_->layout.emplace_back(follower)] = true;
  }
  for (BlockId id = source_->blocks.size(); id < out_->blocks.size(); ++id) {
    if (!placed[id]) out_->layout.push_back(id);
  }
}

void Selector::begin_block(BlockId id, BlockId parent) {
  out_->order.push_back(id);
  out_->blocks[id].begin = out_->instructions.size();
  out_->blocks[id].parent = parent;
}

void Selector::inherit(const Inheritance& inherited) {
  for (const auto [value, replaced] :
       std::views::reverse(std::span(definitions_).subspan(inherited.definitions)))
    values_[value] = {replaced};
  definitions_.resize(inherited.definitions);
  flags_.state = inherited.flags;
}

void Selector::bequeath(BlockId id) {
  state_->flags = flags_.state;
  state_->definitions = definitions_.size();
  state_->block = id;
}

void Selector::begin_head(BlockId id) {
  const ir::Block& block = source_->blocks[id];
  state_->pair_saved = saves_pair_[id];
  // The blocks of one guest instruction may meet here.
  state_->begun = block.guest;
  if (block.entry == ir::Entry::kOuter || block.entry == ir::Entry::kInner) {
    out_->blocks[id].entry = state_->pair_saved ? ir::Entry::kInner : ir::Entry::kOuter;
    out_->blocks[id].guest = block.guest;
    out_->blocks[id].ignores_flags = defers_flags_ && block.live_flags == 0;
  }
  if (block.entry != ir::Entry::kNone || placements_[id].is_loop_head)
    emit({.opcode = kStatePoint, .point = kIsPoint});
  for (Value phi = block.last_phi; phi != kNoValue; phi = Value((*this)[phi].imm)) {
    const ir::Slot slot = (*this)[phi].aux;
    if (slot == ir::kFlagsSlot) {
      flags_.enter(phi, block.live_flags);
    } else {
      state_->bound[slot] = phi;
      define(phi,
             emit({.opcode = kBind, .d = is_vector(home(slot)) ? new_vector() : new_gpr(), .imm = home(slot)}));
    }
  }
}

void Selector::select_block(BlockId id, Inheritance& inherited) {
  const ir::Block& block = source_->blocks[id];
  state_ = &inherited;
  block_ = id;
  guest_ = block.guest;
  inherit(inherited);
  deferred_.clear();
  begin_block(id, inherited.block);
  if (block.is_head()) begin_head(id);
  if (saves_pair_[id] && !std::exchange(inherited.pair_saved, true)) emit({.opcode = kPushPair});
  if (!block.is_head() && block.live_flags != 0) look_ahead_for_flags(block.begin);

  for (const ir::Instruction& instruction :
       std::span(&(*this)[Value(block.begin)], &(*this)[block.terminator()])) {
    if (instruction.op <= Op::kAddress) continue;
    guest_ = instruction.guest;
    if (kStaysInPlace.contains(instruction.op)) {
      select_in_place(source_->value_of(instruction));
      state_->begun = instruction.guest;
    } else if (instruction.unstored) {
      defer(source_->value_of(instruction));
    }
  }
  guest_ = (*this)[block.terminator()].guest;
  select_terminator(id, (*this)[block.terminator()]);
}

// A result that reaches no guest register is worth leaving to a sole user, but not for long.
void Selector::defer(Value value) {
  constexpr size_t kMostDeferred = 4;
  const ir::Instruction& instruction = (*this)[value];
  const bool is_offset = instruction.op == Op::kAdd && constant_of(instruction.args[1]);
  const bool gives_flags =
      (*this)[Value(value + 1)].op >= Op::kAddFlags && (*this)[Value(value + 1)].op <= Op::kLogicFlags;
  if (instruction.uses > 1 && !is_offset && !gives_flags) {
    use(value);
    return;
  }
  if (deferred_.size() == kMostDeferred) {
    if (!values_[deferred_[0]].absorbed || (*this)[deferred_[0]].uses > 1) use(deferred_[0]);
    std::shift_left(deferred_.begin(), deferred_.end(), 1);
    deferred_.pop_back();
  }
  deferred_.push_back(value);
}

// Selects the deferred values that would otherwise keep this one alive.
void Selector::select_dependants(Value overwritten) {
  const auto uses_it = [&](Value user) { return std::ranges::count((*this)[user].args, overwritten) != 0; };
  for (const Value value : deferred_) {
    if (values_[value].absorbed || is_selected(value)) continue;
    if (uses_it(value) || std::ranges::any_of((*this)[value].args, [&](Value argument) {
          return !is_selected(argument) && uses_it(argument);
        })) {
      use(value);
    }
  }
}

void Selector::store_context(const ir::Instruction& store) {
  const Value value = store.args[0];
  const Value old = state_->bound[store.aux];
  const auto known = constant_of(value);
  // A short one is made afresh, directly in its home.
  const Reg reg = known && !is_long_constant(*known)
                      ? emit({.opcode = kMoveImmediate, .d = new_gpr(), .imm = static_cast<int64_t>(*known)})
                      : use(value);
  if (known.value_or(0) != 0) define(value, reg);
  if (!deferred_.empty() && old != kNoValue && std::ranges::count(state_->bound, old) == 1)
    select_dependants(old);
  state_->bound[store.aux] = value;
  emit({.opcode = kAssign, .n = reg, .imm = home(store.aux)});
}

void Selector::select_in_place(Value value) {
  const ir::Instruction& instruction = (*this)[value];
  switch (instruction.op) {
    case Op::kStoreContext:
      if (instruction.aux < ir::kFirstStateSlot) return store_context(instruction);
      break;
    case Op::kStoreFlags: {
      for (const Value waiting : deferred_) {
        const ir::Instruction& user = (*this)[waiting];
        if (user.op == Op::kTest || user.op == Op::kSelect) use(waiting);
      }
      flags_.state.guest = value;
      if ((*this)[instruction.args[0]].op == Op::kCarryFlags) flags_.provide(instruction.aux, Form::kEither);
      return look_ahead_for_flags(value + 1);
    }
    case Op::kCompareFloat: return flags_.compare_floats(value);
    case Op::kTrapIf: return select_trap_if(instruction);
    default: break;
  }
  select_now(value);
}

Reg Selector::select_now(Value value) {
  const ir::Instruction& instruction = (*this)[value];
  const Reg reg = instruction.op >= Op::kVectorConstant    ? select_vector(*this, instruction)
                  : kStaysInPlace.contains(instruction.op) ? select_memory(*this, instruction)
                                                           : select_integer(*this, instruction);
  return reg == kNoReg ? reg : define(value, reg);
}

Reg Selector::select_pure(Value value) {
  const ir::Instruction& instruction = (*this)[value];
  if (instruction.op == Op::kConstant) return constant(instruction.imm);
  require((is_pure(instruction.op) && instruction.op > Op::kLoadContext) || instruction.op == Op::kAddress,
          "a value is used before its place");
  const int32_t user = std::exchange(guest_, instruction.guest);
  const Reg reg = select_now(value);
  guest_ = user;
  return reg;
}

// Computes the flags now if this block is going to need them: their operands are still at hand, and the
// instruction that gives the guest's result may give them too.
void Selector::look_ahead_for_flags(uint32_t from) {
  ir::FlagMask needed = 0;
  Form form = Form::kEither;
  Value by_value = kNoValue;
  std::array<Value, abi::kGuestRegisters> bound;
  std::copy_n(state_->bound.begin(), bound.size(), bound.begin());
  const ir::Block& block = source_->blocks[block_];
  for (auto value = Value(from); value < block.end; value = Value(value + 1)) {
    const ir::Instruction& instruction = (*this)[value];
    if (instruction.op == Op::kStoreFlags) break;
    if (instruction.op == Op::kStoreContext && instruction.aux < bound.size())
      bound[instruction.aux] = instruction.args[0];
    if (instruction.op == Op::kTest) {
      const ir::FlagMask mask = flags_read_by(ir::Condition(instruction.aux));
      const bool is_of_guest = ir::flags_source(*source_, flags_.state.guest, mask) == instruction.args[0];
      if ((*this)[block.terminator()].args[0] == value) by_value = value_to_test(instruction);
      const bool survives = std::ranges::count(bound, by_value) != 0 || !is_at_hand(by_value);
      const Op leaf = (*this)[instruction.args[0]].op;
      if (is_of_guest && (by_value == kNoValue || !survives) && leaf != Op::kCompareFloat && leaf != Op::kPhi)
        needed |= mask & ~(ir::kParity | ir::kAdjust);
    } else if (has(instruction.op, ir::kFaults)) {
      needed |= instruction.live_flags;
      break;
    } else if (has(instruction.op, ir::kEnds) && !defers_flags(instruction)) {
      const ir::FlagMask physical =
          has(instruction.op, ir::kLeaves) ? instruction.aux : flags_before_branch(block_);
      needed |= physical;
      if (physical != 0 && instruction.op != Op::kBranch) form = Form::kInverted;
    }
  }
  flags_.provide(needed, form);
}

uint8_t Selector::state_point(const ir::Instruction& instruction) {
  flags_.provide(instruction.live_flags, Form::kEither);
  const bool direct = (instruction.live_flags & ir::kCarry) != 0 && flags_.state.form == Form::kDirect;
  return kIsPoint | (instruction.replay ? kReplay : 0) | (direct ? kDirectCarry : 0) |
         (instruction.guest == state_->begun ? kMidway : 0) |
         ((instruction.live_flags & kNzcv) == 0 ? kNzcvIsDead : 0);
}

bool Selector::is_at_hand(Value value) const {
  const auto end = state_->bound.begin() + abi::kGuestRegisters;
  return constant_of(value) || std::find(state_->bound.begin(), end, value) != end;
}

Reg Selector::not_zero_register(Reg reg) {
  return reg == kZeroReg ? emit({.opcode = kMoveImmediate, .d = new_gpr()}) : reg;
}

Reg Selector::cached(Inst inst) {
  const uint64_t key = inst.amount != 0 ? ~uint64_t{inst.amount} : inst.imm;
  auto& constants = state_->constants;
  for (const CachedConstant& entry : constants) {
    if (entry.key == key && entry.opcode == inst.opcode && entry.base == inst.n) return entry.reg;
  }
  for (size_t i = constants.size() - 1; i > 0; --i) constants[i] = constants[i - 1];
  inst.d = new_gpr();
  constants[0] = {key, inst.opcode, inst.n, emit(inst)};
  return constants[0].reg;
}

Reg Selector::constant(uint64_t number) {
  if (number == 0) return kZeroReg;
  // Code without `adrp` names many addresses close together, and most take three instructions.
  if (number >> 32 != 0 && is_long_constant(number)) {
    for (const CachedConstant& entry : state_->constants) {
      if (entry.opcode == kMoveImmediate && number - entry.key + 0xfff < 0x1fff)
        return moved_base(entry.reg, static_cast<int64_t>(number - entry.key));
    }
  }
  return cached({.opcode = kMoveImmediate, .imm = static_cast<int64_t>(number)});
}

Reg Selector::moved_base(Reg base, int64_t distance) {
  return distance == 0 ? base
                       : cached({.opcode = distance < 0 ? kSub : kAdd, .n = base, .imm = std::abs(distance)});
}

Reg Selector::page_of(uint64_t address) {
  return cached({.opcode = kAdrp, .imm = static_cast<int64_t>(address & ~uint64_t{0xfff})});
}

Reg Selector::copy_into(Reg destination, Value value) {
  const ir::Instruction& instruction = (*this)[value];
  if (instruction.op == Op::kConstant)
    return emit({.opcode = kMoveImmediate, .d = destination, .imm = static_cast<int64_t>(instruction.imm)});
  if (!is_selected(value) && instruction.uses == 1 && instruction.op < Op::kVectorConstant) {
    const uint32_t first_new = out_->register_limit;
    const Reg reg = select_integer(*this, instruction);
    Inst& last = out_->instructions.back();
    const bool is_ours = reg >= first_new && last.d == reg && last.opcode != kAdrp &&
                         last.opcode != kMoveImmediate && !has(last.opcode, kTied | kEarlyResult) &&
                         (definitions_.empty() || values_[definitions_.back().value].reg != reg);
    if (is_ours) return last.d = destination;
    define(value, reg);
  }
  return emit({.opcode = kMove, .d = destination, .n = use(value)});
}

}  // namespace transom::aarch64
