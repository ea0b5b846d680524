// Keeps values in temporaries throughout a loop, where the loop leaves some free. Such a register is PINNED:
// the allocator does not hand it out. It holds either of these.
//
// - An invariant value, which a new block computes on each way into the loop.
// - The upper half of a ymm register that an innermost loop changes. The pinned register is then the half's
//   home, as the state map says, and each way out of the loop stores it.
#pragma once

#include "backends/aarch64/allocator.h"

namespace transom::aarch64 {

// Before allocation. It tries the allocator on a copy, to learn how many temporaries each block needs.
void hoist_from_loops(Function& function, Allocator& allocator);

// After allocation.
void store_held_halves(Function& function);

}  // namespace transom::aarch64
