#include "daemon/opdispatcher/flag_lookahead.h"

#include "daemon/opdispatcher/dispatcher.h"
#include "ir/passes/passes.h"

namespace transom::opdispatcher {

using frontend::Flow;
using ir::FlagMask;

FlagMask FlagLookahead::live_at(uint64_t address) {
  if (!looks_) return ir::kAllFlags;
  return known_.at(reader_, address, [&] {
    unsigned budget = 48;  // instructions; nearly every function sets the flags sooner
    return scan(address, ir::kAllFlags, budget);
  });
}

FlagMask FlagLookahead::scan(uint64_t address, FlagMask undecided, unsigned& budget) {
  FlagMask live = 0;
  frontend::Instruction instruction;
  while (undecided != 0 && budget > 0 && reader_.is_executable(address)) {
    --budget;
    reader_.read(address, instruction);
    const Use use = use_by(instruction);
    live |= use.read & undecided;
    undecided &= use.undecided & ~live;
    address = instruction.next();
    if (instruction.flow == Flow::kBranch) {
      live |= scan(instruction.target(), undecided, budget);
    } else if ((instruction.flow == Flow::kJump || instruction.flow == Flow::kCall) &&
               instruction.has_direct_target()) {
      address = instruction.target();
    } else if (instruction.flow != Flow::kNext) {
      break;
    }
  }
  return live | undecided;
}

FlagLookahead::Use FlagLookahead::use_by(const frontend::Instruction& instruction) {
  if (!instruction.accesses_flags || (instruction.flow != Flow::kNext && instruction.flow != Flow::kBranch))
    return {};
  lifted_.reset(instruction.address);
  Dispatcher d(lifted_, {});
  const ir::BlockId first = d.new_block();
  const ir::BlockId after = d.new_block();  // stands for the code that follows
  d.begin(instruction);
  d.begin_block(first);
  if (instruction.flow == Flow::kBranch) {
    branch_condition(d);
  } else {
    d.dispatch(instruction, {});
  }
  if (d.in_block()) d.jump(after);

  const auto live_before = [&](FlagMask live_after) {
    lifted_.blocks[after].live_flags = live_after;
    ir::find_live_flags(lifted_);
    return lifted_.blocks[first].live_flags;
  };
  const FlagMask read = live_before(0);
  return {read, static_cast<FlagMask>(live_before(ir::kAllFlags) & ~read)};
}

}  // namespace transom::opdispatcher
