#include "backends/aarch64/switches.h"

namespace transom::aarch64 {
namespace {

using ir::Op;

// An instruction that can fault after the last to set the flags needs them anyway.
bool ends_with_fresh_flags(const ir::Function& function, const ir::Block& block) {
  for (uint32_t i = block.end; i-- > block.begin;) {
    const Op op = function.instructions[i].op;
    if (op == Op::kStoreFlags || has(op, ir::kFaults)) return op == Op::kStoreFlags;
  }
  return false;
}

}  // namespace

bool switches_defer_flags(const ir::Function& function) {
  int balance = 0;
  for (const ir::BlockId id : function.layout) {
    const ir::Block& block = function.blocks[id];
    if (function[block.terminator()].op == Op::kDispatch)
      balance += ends_with_fresh_flags(function, block) ? 1 : -1;
  }
  if (balance <= 0) return false;

  ir::Scratch<bool> is_return_site(function.blocks.size());
  for (const ir::BlockId id : function.layout) {
    const ir::Block& block = function.blocks[id];
    if (has(function[block.terminator()].op, ir::kLeaves) && block.successors[0] != ir::kNoBlock)
      is_return_site[block.successors[0]] = true;
  }
  unsigned cases = 0;
  unsigned needing_flags = 0;
  for (const ir::BlockId id : function.layout) {
    if (function.blocks[id].entry != ir::Entry::kInner || is_return_site[id]) continue;
    ++cases;
    if (function.blocks[id].live_flags != 0) ++needing_flags;
  }
  return 8 * needing_flags < cases;
}

}  // namespace transom::aarch64
