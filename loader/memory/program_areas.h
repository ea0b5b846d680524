// The main stack and the break, which execve would set up. Hold space.mutex.
#pragma once

#include <cstdint>

#include "loader/base/bits.h"

namespace transom::memory {

// As large as RLIMIT_STACK, or as `needed` if that is more. Empty if memory is short.
Range map_main_stack(uint64_t needed, int protection);
// For a fault below the stack: says whether the guest has since raised its limit so far, and the stack has
// grown.
bool grow_main_stack(uint64_t address);

void start_break(uint64_t address);

// Where the guest's /usr is, if not at the root.
inline constinit const char* system_root = nullptr;

}  // namespace transom::memory
