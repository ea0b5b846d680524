// Selection of branches, calls, exits and traps.
#include <bit>
#include <utility>

#include "backends/aarch64/selector.h"

namespace transom::aarch64 {
namespace {

using Form = FlagTracker::Form;
using enum Opcode;

Inst bit_is_set(Reg reg, unsigned position) {
  return {.opcode = kTbnz, .amount = static_cast<uint8_t>(position), .n = reg};
}

// The address of the GOT entry or other global that a target is loaded from, or 0. Its value seldom changes.
int64_t fixed_pointer(const Selector& s, const ir::Instruction& target) {
  const ir::Instruction& address = s[target.args[0]];
  const bool is_fixed = target.op == Op::kLoad && (address.op == Op::kAddress || address.op == Op::kConstant);
  return is_fixed ? static_cast<int64_t>(address.imm) : 0;
}

}  // namespace

BlockId Selector::new_block() {
  out_->blocks.push_back({});
  return out_->blocks.size() - 1;
}

// The value whose zeroness or sign decides a test, if a branch can look at that instead of at flags.
Value Selector::value_to_test(const ir::Instruction& test) const {
  const ir::Instruction& flags = (*this)[test.args[0]];
  const Condition condition = positive(Condition(test.aux));
  const bool is_sum = flags.op == Op::kAddFlags || flags.op == Op::kSubFlags;
  const bool against_zero =
      flags.op == Op::kLogicFlags || (flags.op == Op::kSubFlags && constant_of(flags.args[1]) == 0);
  const Value value = against_zero ? flags.args[0] : is_sum ? flags.args[2] : kNoValue;
  if (condition == Condition::kSign || (against_zero && condition == Condition::kLess)) return value;
  if (condition != Condition::kEqual && !(against_zero && condition == Condition::kBelowOrEqual))
    return kNoValue;
  const ir::Instruction& tested = (*this)[value];
  if (tested.op == Op::kAnd && tested.uses == 1 && !is_selected(value)) {
    if (!std::has_single_bit(constant_of(tested.args[1]).value_or(0))) return kNoValue;  // `tst` is as short
  }
  return flags.size >= 4 || tested.width <= 8 * flags.size ? value : kNoValue;
}

Inst Selector::branch_if(Value truth) {
  const ir::Instruction& source = (*this)[truth];
  if (can_absorb(truth, Op::kXor) && constant_of(source.args[1]) == 1 && (*this)[source.args[0]].width <= 1) {
    return inverse(branch_if(source.args[0]));
  }
  if (can_absorb(truth, Op::kExtract) && source.imm == 1) {
    const ir::Instruction& shift = (*this)[source.args[0]];
    const auto count = can_absorb(source.args[0], Op::kShr) ? constant_of(shift.args[1]) : std::nullopt;
    if (count && source.aux == 0) return bit_is_set(use(shift.args[0]), *count & (8 * shift.size - 1));
    return bit_is_set(use(source.args[0]), source.aux);
  }
  if (can_absorb(truth, Op::kAnd)) {
    const uint64_t mask = constant_of(source.args[1]).value_or(0) & ir::low_bits(8 * source.size);
    if (std::has_single_bit(mask)) return bit_is_set(use(source.args[0]), std::countr_zero(mask));
  }
  if (can_absorb(truth, Op::kFloatIsExact)) return branch_if_exact(*this, truth);
  if (!can_absorb(truth, Op::kTest)) return {.opcode = kCbnz, .n = use(truth)};

  const auto condition = Condition(source.aux);
  const Value value = flags_.holds(source.args[0], flags_read_by(condition)) ? kNoValue : value_to_test(source);
  if (value == kNoValue) return {.opcode = kBCond, .cond = flags_.test(source.args[0], condition)};
  const unsigned size = (*this)[source.args[0]].size;
  Inst branch;
  if ((flags_read_by(condition) & ir::kZero) == 0) {
    branch = bit_is_set(use(value), 8 * size - 1);
  } else if ((*this)[value].op == Op::kAnd && (*this)[value].width <= 8 * size) {
    branch = inverse(branch_if(value));
  } else {
    branch = {.opcode = kCbz, .size = static_cast<uint8_t>(size == 8 ? 8 : 4), .n = use(value)};
  }
  return is_negated(condition) ? inverse(branch) : branch;
}

// What a jump needs, or what it is better to provide before a branch than on its edges.
ir::FlagMask Selector::flags_before_branch(BlockId id) const {
  const auto needs = [&](BlockId successor) -> ir::FlagMask {
    return source_->blocks[successor].is_head() ? source_->blocks[successor].live_flags : 0;
  };
  const auto [taken, other] = source_->blocks[id].successors;
  if (other == kNoBlock || placements_[taken].position <= placements_[id].position) return needs(taken);
  return needs(taken) & needs(other);
}

bool Selector::is_ready_for(BlockId successor) const {
  const ir::Block& block = source_->blocks[successor];
  return !block.is_head() ||
         (flags_.is_canonical(block.live_flags) && saves_pair_[successor] == state_->pair_saved);
}

void Selector::jump(BlockId successor) {
  const ir::Block& block = source_->blocks[successor];
  if (block.is_head()) {
    flags_.provide(block.live_flags, Form::kInverted);
    if (saves_pair_[successor] && !state_->pair_saved) emit({.opcode = kPushPair});
  }
  emit({.opcode = kB, .imm = successor});
}

void Selector::select_branch(BlockId id, const ir::Instruction& instruction) {
  const auto successors = source_->blocks[id].successors;
  const ir::Instruction& truth = (*this)[instruction.args[0]];
  // A test that the canonical form makes dearer goes first, and leaves the rest to the edges.
  if (truth.op != Op::kTest || (*this)[truth.args[0]].op != Op::kCompareFloat)
    flags_.provide(flags_before_branch(id), Form::kInverted);
  Inst branch = branch_if(instruction.args[0]);
  std::array<BlockId, 2> targets = successors;
  for (BlockId& target : targets) {
    if (!is_ready_for(target)) target = new_block();
  }
  branch.imm = targets[0];
  emit(branch);
  emit({.opcode = kB, .imm = targets[1]});
  end_block(id);
  bequeath(id);

  if (targets[1] != successors[1]) placements_[id].follower = targets[1];
  Inheritance* const inherited = state_;
  for (unsigned side = 0; side < 2; ++side) {
    if (targets[side] == successors[side]) continue;
    Inheritance edge = *inherited;
    state_ = &edge;
    inherit(edge);
    begin_block(targets[side], id);
    jump(successors[side]);
    end_block(targets[side]);
    state_ = inherited;
  }
}

void Selector::select_exit(const ir::Instruction& terminator, BlockId resume) {
  const Op op = terminator.op;
  const ir::Instruction& argument = (*this)[terminator.args[0]];
  const bool is_direct = (op == Op::kCall || op == Op::kExit) && terminator.imm != 0;
  const Reg destination =
      is_direct || op == Op::kSyscall || op == Op::kRedo || op == Op::kTrap ? kNoReg : use(terminator.args[0]);
  flags_.provide(terminator.aux, Form::kInverted);
  const bool stays = op == Op::kDispatch && state_->pair_saved;
  if (state_->pair_saved && !stays && resume == kNoBlock && op != Op::kTrap) emit({.opcode = kPopPair});
  switch (op) {
    case Op::kTrap:
      emit({.opcode = kBrk, .point = kIsPoint, .imm = static_cast<int64_t>(terminator.imm)});
      break;
    case Op::kReturn: emit({.opcode = kReturn, .n = destination}); break;
    case Op::kDispatch:
      emit({.opcode = stays ? kJumpInner : kJumpOuter, .narrow = true, .n = destination});
      break;
    case Op::kRedo:
      copy_into(gpr(abi::kScratch0), terminator.args[0]);
      emit({.opcode = kRedo});
      break;
    case Op::kSyscall:
      copy_into(gpr(abi::kGuestReturnRegister), terminator.args[1]);
      emit({.opcode = kSyscall});
      break;
    default:
      if (is_direct) {
        emit({.opcode = op == Op::kCall ? kCall : kTailCall, .imm = static_cast<int64_t>(argument.imm)});
      } else {
        emit({.opcode = op == Op::kCall ? kCallIndirect : kJumpOuter,
              .n = destination,
              .imm = fixed_pointer(*this, argument)});
      }
  }
  if (resume != kNoBlock) emit({.opcode = kB, .imm = resume});
}

// Most cases of a switch set the flags before they read them, so only a second try provides them.
void Selector::select_switch(BlockId id, const ir::Instruction& dispatch) {
  const BlockId second_try = new_block();
  emit({.opcode = kProbeCase, .narrow = true, .n = use(dispatch.args[0])});
  emit({.opcode = kCbnz, .n = gpr(abi::kScratch0), .imm = second_try});
  emit({.opcode = kBr, .n = gpr(abi::kScratch1)});
  end_block(id);
  begin_block(second_try, id);
  select_exit(dispatch, kNoBlock);
  end_block(second_try);
}

void Selector::select_terminator(BlockId id, const ir::Instruction& terminator) {
  if (defers_flags(terminator)) return select_switch(id, terminator);
  if (terminator.op == Op::kBranch) return select_branch(id, terminator);
  const BlockId successor = source_->blocks[id].successors[0];
  if (terminator.op == Op::kJump) {
    jump(successor);
  } else {
    select_exit(terminator, successor);
  }
  end_block(id);
  bequeath(id);
}

void Selector::select_trap_if(const ir::Instruction& instruction) {
  const bool spare_flags = instruction.live_flags != 0;
  Inst branch =
      spare_flags ? Inst{.opcode = kCbnz, .n = use(instruction.args[0])} : branch_if(instruction.args[0]);
  const uint8_t point = state_point(instruction);
  branch.imm = new_block();
  emit(branch);
  traps_.push_back({.opcode = kBrk,
                    .point = point,
                    .a = Reg(branch.imm),
                    .imm = static_cast<int64_t>(instruction.imm),
                    .guest = guest_});
}

}  // namespace transom::aarch64
