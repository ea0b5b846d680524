// A wait status says "core dumped" only if the kernel has written a core itself. So it is left to write the
// first page of one, and a helper process then renames the guest's core over that. Until then the helper keeps
// the process from being waited for, by tracing a spare thread of it.
#pragma once

#include "loader/linux/coredump/core_name.h"

namespace transom::os::coredump {

// For a core that was written at `seconds` and lies in `draft`. Returns false if no helper can be had.
[[nodiscard]] bool rename_after_death(const Path& draft, const CoreName& name, int64_t seconds);

int64_t seconds_now();

}  // namespace transom::os::coredump
