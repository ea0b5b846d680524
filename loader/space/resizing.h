// What mremap does to the host's mappings and the table. `from` lies in one region. Each returns the new
// address or an error.
#pragma once

#include "loader/space/space.h"

namespace transom::memory {

// ENOMEM if there is no room.
long grow_in_place(Space& space, Range from, Range to);
long move_over(Space& space, Range from, Range to, int flags);
long move_anywhere(Space& space, Range from, uint64_t size, int flags);

}  // namespace transom::memory
