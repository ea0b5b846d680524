#pragma once

#include <span>

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

// Reorders a block, with real registers, for a core that issues two instructions a cycle and in order.
//
// Only integer arithmetic moves. Whatever writes a guest register or the flags stays between the same two state
// points. The order changes only if the model says that the block gets faster.
void schedule(std::span<Inst> code);

}  // namespace transom::aarch64
