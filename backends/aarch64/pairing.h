#pragma once

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

// After allocation: folds the update of a base register into the access before it, and joins accesses to
// neighbouring words into `ldp` and `stp`.
void pair_accesses(Function& function, const Target& target);

}  // namespace transom::aarch64
