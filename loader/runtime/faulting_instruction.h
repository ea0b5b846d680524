#pragma once

#include "loader/runtime/thread.h"

namespace transom::runtime {

// Adds to a fault what only the guest's instruction at rip can tell: that a load is the first half of an
// update, or that an address is on the stack. It reads guest memory, so call it outside any host signal
// handler.
GuestFault refined_by_instruction(GuestFault fault, const Registers& registers);

}  // namespace transom::runtime
