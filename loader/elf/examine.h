#pragma once

#include "loader/base/descriptor.h"

namespace transom::elf {

struct Verdict {
  long error = 0;       // what execve must fail with (negated), if the file is the guest's but cannot start
  bool guest = false;   // an x86-64 executable, or a script whose chain of interpreters ends in one
  bool set_id = false;  // that executable is set-user-id or set-group-id, which only binfmt_misc can honour
};

// Looks at a file as execveat would. If it is not the guest's, leave it, and any error, to the kernel.
// Interpreters are looked for in the rootfs first; `path` is taken as it is.
Verdict examine(int directory, const char* path, int flags);

// Opens the file that these arguments of execveat name, for reading.
Descriptor open_to_run(int directory, const char* path, int flags);

}  // namespace transom::elf
