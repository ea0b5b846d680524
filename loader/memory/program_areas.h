// What grows: the main stack and the break, which execve would set up, and other stacks.
#pragma once

#include <cstdint>

#include "loader/base/bits.h"
#include "loader/space/space.h"

namespace transom::memory {

// As large as RLIMIT_STACK, or as `needed` if that is more. Empty if memory is short.
Range map_main_stack(Space& space, uint64_t needed, int protection);
// For a fault below the main stack, whose limit the guest may have raised, or below a MAP_GROWSDOWN mapping:
// says whether that has now grown so far.
bool grow_stack(Space& space, uint64_t address);

// Unmaps what the main stack has never used, and says whether there was any.
bool shrink_stack(Space& space, uint64_t stack_pointer);

// Without the lock: a quick test that most addresses fail. No stack can grow until the watch kGrowingStacks is
// set.
bool may_grow_to(uint64_t address);
// The guest has mapped something with MAP_GROWSDOWN.
void note_growing_mapping();

// How near to another mapping Linux lets a stack grow.
inline constexpr uint64_t kStackGuardGap = kMiB;

// Where the guest's /usr is, if not at the root.
inline constinit const char* system_root = nullptr;

}  // namespace transom::memory
