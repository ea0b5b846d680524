#include <ranges>

#include "ir/passes/passes.h"

namespace transom::ir {
namespace {

constexpr OpSet kConcernsFlags([](Op op) {
  return op == Op::kLoadContext || op == Op::kStoreFlags || has(op, kLeaves | kFaults);
});

// Of an instruction that concerns flags, other than a StoreFlags.
FlagMask flags_read(const Instruction& instruction) {
  if (instruction.op == Op::kLoadContext) return instruction.imm;
  return has(instruction.op, kLeaves) ? instruction.aux : instruction.live_flags;
}

FlagMask live_out(const Function& function, const Block& block) {
  if (has(function[block.terminator()].op, kLeaves)) return 0;
  FlagMask live = 0;
  for (const BlockId successor : block.successors) {
    if (successor != kNoBlock) live |= function.blocks[successor].live_flags;
  }
  return live;
}

}  // namespace

void find_live_flags(Function& function) {
  struct Passage {
    BlockId id;
    FlagMask preserved;
  };
  Scratch<Passage> passages;  // the blocks that let some flag through to a successor
  for (const BlockId id : std::views::reverse(function.layout)) {
    FlagMask unset = kAllFlags;
    FlagMask read = 0;
    for (const Instruction& instruction : function.code_of(id)) {
      if (!kConcernsFlags.contains(instruction.op)) continue;
      if (instruction.op != Op::kStoreFlags) {
        read |= flags_read(instruction) & unset;
      } else if ((unset &= ~instruction.aux) == 0) {
        break;
      }
    }
    function.blocks[id].live_flags |= read;
    if ((unset & ~read) != 0) passages.push_back({id, unset});
  }
  // Compiled code settles in a few rounds. For a maze that does not, all that a block preserves counts as live.
  constexpr unsigned kRounds = 16;
  bool changed = true;
  for (unsigned round = 0; changed; ++round) {
    changed = false;
    for (const auto [id, preserved] : passages) {
      Block& block = function.blocks[id];
      const FlagMask live = preserved & (round < kRounds ? live_out(function, block) : kAllFlags);
      changed |= (live & ~block.live_flags) != 0;
      block.live_flags |= live;
    }
  }
}

void mark_live_flags(Function& function, BlockId id) {
  FlagMask live = live_out(function, function.blocks[id]);
  for (Instruction& instruction : std::views::reverse(function.code_of(id))) {
    if (!kConcernsFlags.contains(instruction.op)) {
      instruction.live_flags = live;
    } else if (instruction.op != Op::kStoreFlags) {
      instruction.live_flags = live |= flags_read(instruction);
    } else {
      instruction.live_flags = live;
      instruction.aux &= live;
      live &= ~instruction.aux;
      if (instruction.aux == 0) remove(instruction);
    }
  }
  function.blocks[id].live_flags |= live;
}

void eliminate_dead_flags(Function& function) {
  find_live_flags(function);
  for (const BlockId id : function.layout) mark_live_flags(function, id);
}

}  // namespace transom::ir
