// Work on a call's arguments that its letters in syscalls.def are enough for.
#pragma once

#include "loader/base/text.h"
#include "loader/linux/syscall_table.h"

namespace transom::os {

using PathStorage = Path[2];  // no call takes more

// Points each path that exists in the rootfs at its name there.
void redirect_paths(const SyscallDescription& call, Arguments& words, PathStorage& storage);

// Lets the kernel write the call's results to pages that are protected because they hold translated code.
void unprotect_results(const SyscallDescription& call, const Arguments& words);

}  // namespace transom::os
