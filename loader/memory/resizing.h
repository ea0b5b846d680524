// What mremap does to the host's mappings and the table. `from` lies in one region. Each returns the new
// address or an error. Hold space.mutex.
#pragma once

#include "loader/memory/space.h"

namespace transom::memory {

// ENOMEM if there is no room.
long grow_in_place(Range from, Range to);
long move_over(Range from, Range to, int flags);
long move_anywhere(Range from, uint64_t size, int flags);

}  // namespace transom::memory
