// Finds the accesses to a function's frame that no other thread can race with.
//
// Another thread can reach a frame only through an address that this one has handed out. So the analysis
// follows the registers that derive from rsp, and the frame ESCAPES where one of them is stored or passed to a
// call. From there on all of it counts as shared, since a pointer to one slot also reaches its neighbours.
#pragma once

#include <vector>

#include "daemon/frontend/function_finder.h"

namespace transom::frontend {

struct PrivateFrame {
  // For each instruction, whether its memory operand lies in the frame, which has not escaped. May be empty.
  std::vector<bool> accesses;
  // For each block, whether only the return from the call before it may enter there. A longjmp could come back
  // after the frame has escaped, and must get a translation of its own. May be empty.
  std::vector<bool> closed_return_sites;
};

PrivateFrame find_private_frame(const GuestFunction& function);

// Whether an instruction loads the thread pointer or the stack guard from the thread's control block. The
// x86-64 ABI fixes both before the thread starts.
bool reads_thread_constant(const Instruction& instruction);

// Whether the jump that ends a block directly follows an epilogue.
bool follows_epilogue(const GuestFunction& function, const GuestBlock& block);

}  // namespace transom::frontend
