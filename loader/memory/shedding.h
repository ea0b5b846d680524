// The loader maps far more than it uses: room for each image to grow, and the whole main stack. That costs
// nothing, except under RLIMIT_AS.
#pragma once

#include <cstdint>

namespace transom::memory {

// After a call has found no room: gives that up if there is such a limit, and says whether there was any to
// give.
bool shed_spare_room(uint64_t stack_pointer);

}  // namespace transom::memory
