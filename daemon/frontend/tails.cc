#include "daemon/frontend/tails.h"

namespace transom::frontend {

uint32_t straight_on(const GuestFunction& function, const GuestBlock& block) {
  const Flow flow = function.instructions_of(block).back().flow;
  return flow == Flow::kJump                            ? block.taken
         : flow == Flow::kNext || flow == Flow::kBranch ? block.next
                                                        : kElsewhere;
}

const GuestBlock* end_of_tail(const GuestFunction& function, uint32_t first) {
  constexpr uint32_t kLongestTail = 16;  // instructions
  constexpr uint32_t kLongestHop = 5;
  const GuestBlock* end = nullptr;
  for (uint32_t id = first, length = 0;
       id != kElsewhere && (length += function.blocks[id].count) <= kLongestTail;) {
    const GuestBlock& block = function.blocks[id];
    const Instruction& last = function.instructions_of(block).back();
    if (last.flow == Flow::kReturn || (last.flow == Flow::kJump && !last.has_direct_target())) return &block;
    // A branch that closes a loop is mostly taken.
    const bool jumps = last.flow == Flow::kJump || (last.flow == Flow::kBranch && block.taken <= id);
    if (jumps && length <= kLongestHop) end = &block;
    id = straight_on(function, block);
  }
  return end;
}

}  // namespace transom::frontend
