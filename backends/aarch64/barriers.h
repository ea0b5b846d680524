// Orders the shared accesses that AArch64 has no acquire or release for.
//
// Such an access leaves a DEBT: a barrier that is owed before some kinds of later access. Debts flow along the
// function's branches and are paid as late as they can be, so one barrier serves many accesses, and a loop of
// lane accesses has none inside. Other code is entered with no load unordered, and may have left any store so.
#pragma once

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

// Acts on each instruction's Order, and drops the fences that an earlier one implies. It must come last, once
// registers are real and nothing will move.
void place_barriers(Function& function);

}  // namespace transom::aarch64
