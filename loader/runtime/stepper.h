// Brings a thread that was stopped at any instruction to the next boundary between guest instructions (see
// abi/unit.h), with no help from translated code.
//
// Branches are carried out here. Each run of other instructions is copied to a private page, followed by a
// trap, and run there; the trap brings the thread back for more.
#pragma once

#include <optional>

#include "loader/runtime/host_context.h"

namespace transom::runtime {

// The state point, if the thread is now at a boundary or a trap. Otherwise the handler must return: the thread
// either traps or faults again, or is in the loader.
std::optional<code::Site> step_to_boundary(const code::ProcessMemory& memory, HostContext& context);

// If the thread is in a copy, moves it to the same place in the original.
void leave_copy(HostContext& context);

}  // namespace transom::runtime
