#pragma once

#include "loader/linux/thread_data.h"
#include "loader/runtime/pause.h"

namespace transom::os {

// The other threads of the caller's own process. Further tasks may share its memory.
inline void for_each_sibling(const code::Readers& readers, FunctionRef<void(runtime::Thread&)> visit) {
  runtime::for_each_other_thread(readers, [&](runtime::Thread& other) {
    if (thread_data(other).seccomp.process == thread_data().seccomp.process) visit(other);
  });
}

}  // namespace transom::os
