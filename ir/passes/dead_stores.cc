#include "ir/passes/passes.h"

namespace transom::ir {
namespace {

constexpr uint64_t bit(Slot slot) { return uint64_t{1} << slot; }
constexpr uint64_t kStateSlots = ~uint64_t{0} << kFirstStateSlot;

// Where the whole guest instructions begin that, just before a load, do nothing but store to `slots`.
uint32_t start_of_replay(const Function& function, const Block& block, uint32_t load, uint64_t slots) {
  const FlagMask live = function.instructions[load].live_flags;
  uint32_t start = load;
  bool stores = false;
  for (uint32_t i = load; i-- > block.begin;) {
    const Instruction& instruction = function.instructions[i];
    const bool is_needless_store = instruction.op == Op::kStoreContext && (slots & bit(instruction.aux)) != 0;
    if (!(is_needless_store || is_pure(instruction.op)) || (instruction.live_flags & ~live) != 0) break;
    stores |= is_needless_store;
    if (stores && instruction.is_first) {
      start = i;
      stores = false;
    }
  }
  return start;
}

// A push updates its pointer for nothing, and pairs with its neighbour only if it does.
bool follows_stack_access(const Function& function, uint32_t store) {
  for (uint32_t i = store; !function.instructions[i].is_first && i > 1;) {
    const Instruction& before = function.instructions[--i];
    if (has(before.op, kFaults | kEffect | kEnds))
      return before.op == Op::kStore && Access(before.aux) == Access::kStack;
  }
  return false;
}

void sweep(Function& function, const Block block, bool may_replay) {
  uint64_t overwritten = 0;
  uint32_t replay_start = block.end;
  Instruction* const all = function.instructions.data();
  for (uint32_t i = block.end; i-- > block.begin;) {
    Instruction& instruction = all[i];
    if (instruction.op == Op::kStoreContext) {
      const uint64_t slot = bit(instruction.aux);
      if ((overwritten & slot) != 0 && !follows_stack_access(function, i)) {
        function[instruction.args[0]].unstored = true;
        remove(instruction);
      }
      overwritten |= slot;
    } else if (overwritten == 0) {
      continue;
    } else if (instruction.op == Op::kLoadContext) {
      overwritten &= ~bit(instruction.aux);
    } else if (has(instruction.op, kSeesState)) {
      overwritten &= ~kStateSlots;
    } else if (has(instruction.op, kFaults)) {
      replay_start = i;
      if (may_replay && overwritten != 0 && !has(instruction.op, kWrites) &&
          Access(instruction.aux) != Access::kStack) {
        replay_start = start_of_replay(function, block, i, overwritten & ~kStateSlots);
        instruction.replay |= replay_start != i;
        instruction.guest = function.instructions[replay_start].guest;
      }
    }
    if (i == replay_start) overwritten = 0;
  }
}

}  // namespace

void eliminate_dead_stores(Function& function) {
  for (const BlockId id : function.layout) sweep(function, function.blocks[id], function.may_replay);
}

}  // namespace transom::ir
