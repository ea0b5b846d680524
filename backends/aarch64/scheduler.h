#pragma once

#include <span>

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

// Reorders a block, with real registers, for a core that issues two instructions a cycle and in order.
//
// Only integer arithmetic moves. Whatever writes a guest register passes no state point, and whatever sets the
// flags none where they are live. The order changes only if the model says that the block gets faster.
void schedule(std::span<Inst> code);

}  // namespace transom::aarch64
