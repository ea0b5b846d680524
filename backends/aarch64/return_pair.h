#pragma once

#include "ir/function.h"

namespace transom::aarch64 {

// For each block, whether the function's return pair is on the return stack there. A path that makes no call
// keeps it in registers. No edge leads from a block that has saved it to one that has not.
void find_blocks_with_saved_pair(const ir::Function& function, ir::Scratch<bool>& saved);

}  // namespace transom::aarch64
