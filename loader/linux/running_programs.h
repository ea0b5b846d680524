// ETXTBSY for a guest that would write to a running guest's program.
//
// The kernel guards only the file behind /proc/PID/exe, which is the loader. It lets go of the program when
// binfmt_misc hands that over, and ignores MAP_DENYWRITE. So the writer looks for itself, which costs a launch
// nothing.
#pragma once

#include <cstdint>

namespace transom::os {

// Whether an open with the host's `flags` could change a file that exists.
bool may_overwrite(uint64_t flags);

// Whether writing to the file that these arguments of fstatat name must fail with ETXTBSY. It is false if the
// write would fail for an earlier reason. The path may be a bad pointer.
bool is_text_busy(int directory, uint64_t path, int flags);

}  // namespace transom::os
