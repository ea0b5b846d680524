#include <ranges>
#include <vector>

#include "ir/passes/passes.h"

namespace transom::ir {
namespace {

constexpr auto kConcernsFlags = [] {
  std::array<bool, std::size(kOps)> table = {};
  for (unsigned i = 0; i < table.size(); ++i)
    table[i] = Op(i) == Op::kLoadContext || Op(i) == Op::kStoreFlags || has(Op(i), kLeaves | kFaults);
  return table;
}();

bool concerns_flags(const Instruction& instruction) {
  return kConcernsFlags[static_cast<unsigned>(instruction.op)];
}

FlagMask flags_read(const Instruction& instruction) {
  if (instruction.op == Op::kLoadContext) return instruction.imm;
  if (has(instruction.op, kLeaves)) return instruction.aux;
  return has(instruction.op, kFaults) ? instruction.live_flags : 0;
}

FlagMask live_out(const Function& function, const Block& block) {
  if (has(function[block.terminator()].op, kLeaves)) return 0;
  FlagMask live = 0;
  for (const BlockId successor : block.successors) {
    if (successor != kNoBlock) live |= function.blocks[successor].live_flags;
  }
  return live;
}

void find_live_in(Function& function) {
  std::vector<FlagMask> preserved(function.blocks.size(), kAllFlags);
  for (const BlockId id : function.layout) {
    FlagMask unset = kAllFlags;
    FlagMask read = 0;
    for (const Instruction& instruction : function.code_of(id)) {
      if (!concerns_flags(instruction)) continue;
      read |= flags_read(instruction) & unset;
      if (instruction.op == Op::kStoreFlags) unset &= ~instruction.aux;
      if (unset == 0) break;
    }
    preserved[id] = unset;
    function.blocks[id].live_flags |= read;
  }
  // Compiled code settles in a few rounds. For a maze that does not, all that a block preserves counts as live.
  constexpr unsigned kRounds = 16;
  bool changed = true;
  for (unsigned round = 0; changed; ++round) {
    changed = false;
    for (const BlockId id : std::views::reverse(function.layout)) {
      Block& block = function.blocks[id];
      const FlagMask live = preserved[id] & (round < kRounds ? live_out(function, block) : kAllFlags);
      changed |= (live & ~block.live_flags) != 0;
      block.live_flags |= live;
    }
  }
}

}  // namespace

void eliminate_dead_flags(Function& function) {
  find_live_in(function);
  for (const BlockId id : function.layout) {
    const Block& block = function.blocks[id];
    FlagMask live = live_out(function, block);
    for (Instruction& instruction : std::views::reverse(function.code_of(id))) {
      if (concerns_flags(instruction)) live |= flags_read(instruction);
      instruction.live_flags = live;
      if (instruction.op != Op::kStoreFlags) continue;
      instruction.aux &= live;
      live &= ~instruction.aux;
      if (instruction.aux == 0) remove(instruction);
    }
  }
}

}  // namespace transom::ir
