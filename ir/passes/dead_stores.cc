#include <ranges>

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
      return before.op == Op::kStore && Access(before.aux) == Access::kStack &&
             !has(function[function.instructions[store].args[0]].op, kLiteral);
  }
  return false;
}

constexpr OpSet kConcernsSlots([](Op op) {
  return op == Op::kStoreContext || op == Op::kLoadContext || has(op, kSeesState | kFaults);
});

void sweep(Function& function, BlockId id) {
  uint64_t overwritten = 0;
  const Instruction* replay_start = nullptr;  // of the next op that can fault, which sees all stores before it
  for (Instruction& instruction : std::views::reverse(function.code_of(id))) {
    if (!kConcernsSlots.contains(instruction.op)) continue;
    if (replay_start != nullptr && &instruction < replay_start) {
      replay_start = nullptr;
      overwritten = 0;
    }
    if (instruction.op == Op::kStoreContext) {
      const uint64_t slot = bit(instruction.aux);
      if ((overwritten & slot) != 0 && !follows_stack_access(function, function.value_of(instruction))) {
        resolve_arguments(function, instruction);
        function[instruction.args[0]].unstored = true;
        remove(instruction);
      }
      overwritten |= slot;
    } else if (instruction.op == Op::kLoadContext) {
      overwritten &= ~bit(instruction.aux);
    } else if (has(instruction.op, kSeesState)) {
      overwritten &= ~kStateSlots;
    } else if ((overwritten & ~kStateSlots) != 0 && function.may_replay && !has(instruction.op, kWrites) &&
               Access(instruction.aux) != Access::kStack) {
      replay_start = &function.instructions[start_of_replay(
          function, function.blocks[id], function.value_of(instruction), overwritten & ~kStateSlots)];
      instruction.replay |= replay_start != &instruction;
      instruction.guest = replay_start->guest;
    } else {
      overwritten = 0;
    }
  }
}

}  // namespace

void eliminate_dead_stores(Function& function) {
  for (const BlockId id : function.layout) sweep(function, id);
}

}  // namespace transom::ir
