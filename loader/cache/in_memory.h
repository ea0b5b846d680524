// The last resort, which works anywhere: a daemon for one user of one container, that writes no file.
#pragma once

#include "loader/base/descriptor.h"

namespace transom::cache {

// Finds that daemon or starts it, as abi/protocol.h says.
Descriptor connect_to_in_memory_daemon();

}  // namespace transom::cache
