// What execveat finds out before it gives up the old program.
#pragma once

#include "loader/elf/executable.h"

namespace transom::elf {

// Opens the file that these arguments of execveat name, and follows it. Returns the negated error number that
// the call must fail with, if the file is the guest's but cannot start. If it is not the guest's, leave it, and
// any error, to the kernel. Interpreters are looked for in the rootfs first; `path` is taken as it is.
long examine(Executable& executable, int directory, const char* path, int flags);

// Only opens it.
Descriptor open_to_run(const Executable& executable, int directory, const char* path, int flags);

}  // namespace transom::elf
