#include "backends/aarch64/select_control.h"

#include "backends/aarch64/conditions.h"
#include "backends/aarch64/return_pair.h"
#include "backends/aarch64/switches.h"

namespace transom::aarch64 {
namespace {

using Form = FlagTracker::Form;
using enum Opcode;

// The address of the GOT entry or other global that a target is loaded from, or 0. Its value seldom changes.
int64_t fixed_pointer(const Selection& s, const ir::Instruction& target) {
  const ir::Instruction& address = s[target.args[0]];
  const bool is_fixed = target.op == Op::kLoad && (address.op == Op::kAddress || address.op == Op::kConstant);
  return is_fixed ? static_cast<int64_t>(address.imm) : 0;
}

}  // namespace

void ControlSelector::begin(const ir::Function& source) {
  defers_flags_ = switches_defer_flags(source);
  find_blocks_with_saved_pair(source, saves_pair_);
}

void ControlSelector::begin_block(BlockId id, BlockId parent) {
  const ir::Block& block = block_of(id);
  Block& out = layout_.begin_block(id, parent);
  out.guest = block.guest;
  out.is_join = block.predecessors > 1;
  if (block.entry == ir::Entry::kOuter || block.entry == ir::Entry::kInner) {
    out.entry = saves_pair_[id] ? ir::Entry::kInner : ir::Entry::kOuter;
    out.ignores_flags = defers_flags_ && block.live_flags == 0;
  }
  if (!block.is_head()) {
    if (saves_pair_[id] && !saves_pair_[parent]) s_.code.emit({.opcode = kPushPair});
  } else if (block.entry != ir::Entry::kNone || layout_.is_loop_head(id)) {
    s_.code.emit({.opcode = kStatePoint, .point = kIsPoint});
  }
}

void ControlSelector::end_block(BlockId id) {
  const Op op = terminator_of(id).op;
  s_.code.guest = terminator_of(id).guest;
  if (defers_flags(id)) return select_switch(id);
  if (op == Op::kBranch) return select_branch(id);
  op == Op::kJump ? jump(id, block_of(id).successors[0]) : select_exit(id);
  layout_.end_block(id);
}

ir::FlagMask ControlSelector::flags_before_branch(BlockId id) const {
  const auto needs = [&](BlockId successor) -> ir::FlagMask {
    return block_of(successor).is_head() ? block_of(successor).live_flags : 0;
  };
  const auto [taken, other] = block_of(id).successors;
  if (other == kNoBlock || layout_.goes_back(id, taken)) return needs(taken);
  return needs(taken) & needs(other);
}

bool ControlSelector::is_ready_for(BlockId id, BlockId successor) const {
  const ir::Block& block = block_of(successor);
  return !block.is_head() ||
         (s_.flags.is_canonical(block.live_flags) && saves_pair_[successor] == saves_pair_[id]);
}

void ControlSelector::jump(BlockId id, BlockId successor) {
  const ir::Block& block = block_of(successor);
  if (block.is_head()) {
    s_.flags.provide(block.live_flags, Form::kInverted);
    if (saves_pair_[successor] && !saves_pair_[id]) s_.code.emit({.opcode = kPushPair});
  }
  s_.code.emit({.opcode = kB, .imm = successor});
}

void ControlSelector::select_branch(BlockId id) {
  const ir::Instruction& instruction = terminator_of(id);
  const auto successors = block_of(id).successors;
  const ir::Instruction& truth = s_[instruction.args[0]];
  // A test that the canonical form makes dearer goes first, and leaves the rest to the edges.
  if (truth.op != Op::kTest || s_[truth.args[0]].op != Op::kCompareFloat)
    s_.flags.provide(flags_before_branch(id), Form::kInverted);
  Inst branch = branch_if(s_, instruction.args[0]);
  std::array<BlockId, 2> targets = successors;
  for (BlockId& target : targets) {
    if (!is_ready_for(id, target)) target = layout_.new_block();
  }
  branch.imm = targets[0];
  s_.code.emit(branch);
  s_.code.emit({.opcode = kB, .imm = targets[1]});
  layout_.end_block(id);
  if (targets == successors) return;

  if (targets[1] != successors[1]) layout_.place_after(id, targets[1]);
  const Selection::State at_branch = s_.save();
  for (unsigned side = 0; side < 2; ++side) {
    if (targets[side] == successors[side]) continue;
    layout_.begin_block(targets[side], id);
    jump(id, successors[side]);
    layout_.end_block(targets[side]);
    s_.restore(at_branch);
  }
}

void ControlSelector::select_exit(BlockId id) {
  const ir::Instruction& terminator = terminator_of(id);
  const BlockId resume = block_of(id).successors[0];
  const Op op = terminator.op;
  const ir::Instruction& argument = s_[terminator.args[0]];
  const bool is_direct = (op == Op::kCall || op == Op::kExit) && terminator.imm != 0;
  const Reg destination = is_direct || op == Op::kSyscall || op == Op::kRedo || op == Op::kTrap
                              ? kNoReg
                              : s_.values.use(terminator.args[0]);
  s_.flags.provide(terminator.aux, Form::kInverted);
  const bool stays = op == Op::kDispatch && saves_pair_[id];
  if (saves_pair_[id] && !stays && resume == kNoBlock && op != Op::kTrap) s_.code.emit({.opcode = kPopPair});
  switch (op) {
    case Op::kTrap:
      s_.code.emit({.opcode = kBrk, .point = kIsPoint, .imm = static_cast<int64_t>(terminator.imm)});
      break;
    case Op::kReturn: s_.code.emit({.opcode = kReturn, .n = destination}); break;
    case Op::kDispatch:
      s_.code.emit({.opcode = stays ? kJumpInner : kJumpOuter, .n = destination, .has_unaligned_target = true});
      break;
    case Op::kRedo:
      s_.values.copy_into(gpr(abi::kScratch0), terminator.args[0]);
      s_.code.emit({.opcode = kRedo});
      break;
    case Op::kSyscall:
      s_.values.copy_into(gpr(abi::kGuestReturnRegister), terminator.args[1]);
      s_.code.emit({.opcode = kSyscall});
      break;
    default:
      if (is_direct) {
        s_.code.emit(
            {.opcode = op == Op::kCall ? kCall : kTailCall, .imm = static_cast<int64_t>(argument.imm)});
      } else {
        s_.code.emit({.opcode = op == Op::kCall ? kCallIndirect : kJumpOuter,
                      .n = destination,
                      .imm = fixed_pointer(s_, argument)});
      }
  }
  if (resume != kNoBlock) s_.code.emit({.opcode = kB, .imm = resume});
}

// Most cases of a switch set the flags before they read them, so only a second try provides them.
void ControlSelector::select_switch(BlockId id) {
  const BlockId second_try = layout_.new_block();
  s_.code.emit(
      {.opcode = kProbeCase, .n = s_.values.use(terminator_of(id).args[0]), .has_unaligned_target = true});
  s_.code.emit({.opcode = kCbnz, .n = gpr(abi::kScratch0), .imm = second_try});
  s_.code.emit({.opcode = kBr, .n = gpr(abi::kScratch1)});
  layout_.end_block(id);
  layout_.begin_block(second_try, id);
  select_exit(id);
  layout_.end_block(second_try);
}

void ControlSelector::select_trap_if(const ir::Instruction& instruction) {
  const bool spare_flags = instruction.live_flags != 0;
  Inst branch = spare_flags ? Inst{.opcode = kCbnz, .n = s_.values.use(instruction.args[0])}
                            : branch_if(s_, instruction.args[0]);
  const uint8_t point = s_.state_point(instruction);
  branch.imm = layout_.add_trap(
      {.opcode = kBrk, .point = point, .imm = static_cast<int64_t>(instruction.imm), .guest = s_.code.guest});
  s_.code.emit(branch);
}

}  // namespace transom::aarch64
