#pragma once

#include <linux/magic.h>
#include <sys/vfs.h>

#include <string>

#include "tests/support/process.h"

namespace transom::test {

inline std::string guest_path(const std::string& name) { return runfile("tests/service/" + name); }

// Where guests or their libraries are on tmpfs or an overlay, they get no memo, and every launch needs a
// daemon.
inline bool lacks_memo() {
  for (const char* path : {"/tmp", "/usr", "."}) {
    struct statfs system = {};
    checked(statfs(path, &system), path);
    if (system.f_type != EXT4_SUPER_MAGIC && system.f_type != XFS_SUPER_MAGIC) return true;
  }
  return false;
}

}  // namespace transom::test
