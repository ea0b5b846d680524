// A TAIL is the code that a jump leads to, where that is short enough to copy in the jump's place. The copy
// saves the jump and a join, and gives an indirect jump at its end a history of its own.
#pragma once

#include "daemon/frontend/function_finder.h"

namespace transom::frontend {

// The block that control comes to next, unless a branch is taken; or kElsewhere.
uint32_t straight_on(const GuestFunction& function, const GuestBlock& block);

// The last block of the tail that runs straight on from `first`, or null. It ends with a `ret` or an indirect
// jump, as an epilogue or an interpreter's dispatch does, or failing that, sooner, with a jump.
const GuestBlock* end_of_tail(const GuestFunction& function, uint32_t first);

}  // namespace transom::frontend
