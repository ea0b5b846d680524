// Some files, such as io_uring's rings, refuse any address but the kernel's own choice, and cannot be moved
// afterwards.
#pragma once

#include "loader/space/space.h"

namespace transom::memory {

// Gives an address that the guest can use, or an error.
long map_where_host_chooses(Space& space, uint64_t size, const Source& source);

}  // namespace transom::memory
