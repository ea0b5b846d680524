#include "backends/aarch64/return_pair.h"

#include <algorithm>
#include <ranges>

namespace transom::aarch64 {
namespace {

using ir::BlockId;
using ir::Op;

void spread_forwards(const ir::Function& function, ir::Scratch<BlockId>& pending, std::span<bool> saved) {
  while (!pending.empty()) {
    const BlockId id = pending.back();
    pending.pop_back();
    if (saved[id]) continue;
    saved[id] = true;
    for (const BlockId successor : function.blocks[id].successors) {
      if (successor != ir::kNoBlock && !saved[successor]) pending.push_back(successor);
    }
  }
}

}  // namespace

void find_blocks_with_saved_pair(const ir::Function& function, ir::Scratch<bool>& saved) {
  const auto end_of = [&](BlockId id) { return function[function.blocks[id].terminator()].op; };
  const auto calls = [&](BlockId id) { return end_of(id) == Op::kCall || end_of(id) == Op::kSyscall; };
  saved.assign(function.blocks.size(), false);
  if (std::ranges::none_of(function.layout, calls)) return;

  ir::Scratch<BlockId> pending;
  for (const BlockId id : function.layout) {
    if (calls(id) || end_of(id) == Op::kDispatch || function.blocks[id].entry == ir::Entry::kInner)
      pending.push_back(id);
  }
  spread_forwards(function, pending, saved);

  // Where every way out saves the pair anyway, saving it early takes one push for them all.
  ir::Scratch<BlockId> unsaved;
  for (const BlockId id : std::views::reverse(function.layout)) {
    if (!saved[id]) unsaved.push_back(id);
  }
  ir::Scratch<bool> can_leave(function.blocks.size());
  for (unsigned round = 0; round < 3; ++round) {
    for (const BlockId id : unsaved) {
      if (can_leave[id]) continue;
      const auto leaves = [&](BlockId successor) { return successor != ir::kNoBlock && can_leave[successor]; };
      can_leave[id] = end_of(id) == Op::kReturn || end_of(id) == Op::kExit ||
                      std::ranges::any_of(function.blocks[id].successors, leaves);
    }
  }
  for (const BlockId id : unsaved) {
    if (!can_leave[id] && function.blocks[id].entry != ir::Entry::kOuter && end_of(id) != Op::kRedo)
      pending.push_back(id);
  }
  spread_forwards(function, pending, saved);
}

}  // namespace transom::aarch64
