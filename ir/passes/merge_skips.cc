#include <algorithm>

#include "ir/passes/passes.h"

namespace transom::ir {
namespace {

// Whether a block ends by choosing between the next block and the one after, and the next only leads there too.
bool skips_nothing(Function& function, const Block& block) {
  if (function[block.terminator()].op != Op::kBranch) return false;
  const auto [skipped_id, join_id] = block.successors;
  const Block& skipped = function.blocks[skipped_id];
  const Block& join = function.blocks[join_id];
  if (skipped.begin != block.end || join.begin != skipped.end || skipped.is_head() ||
      skipped.successors[0] != join_id || join.predecessors != 2 || join.entry != Entry::kNone)
    return false;
  return std::ranges::all_of(function.code_of(skipped_id), [](const Instruction& instruction) {
    return is_pure(instruction.op) || instruction.op == Op::kJump;
  });
}

}  // namespace

void merge_skips(Function& function) {
  bool has_merged = false;
  for (const BlockId id : function.layout) {
    Block& block = function.blocks[id];
    while (block.is_reachable() && skips_nothing(function, block)) {
      Block& skipped = function.blocks[block.successors[0]];
      Block& join = function.blocks[block.successors[1]];
      remove(function[block.terminator()]);
      remove(function[skipped.terminator()]);
      block.end = join.end;
      block.successors = join.successors;
      block.has_floats |= join.has_floats;
      block.has_vector_loads |= join.has_vector_loads;
      skipped.predecessors = join.predecessors = 0;
      has_merged = true;
    }
  }
  if (has_merged) function.update_predecessors();
}

}  // namespace transom::ir
