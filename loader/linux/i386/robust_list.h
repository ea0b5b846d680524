// The host's kernel cannot read a list of 32-bit pointers, so the loader does its work when a thread exits.
#pragma once

#include <cstdint>

namespace transom::os::i386 {

// Marks the robust futexes that the calling thread holds as having lost their owner, and wakes their waiters.
void release_robust_futexes();
// The same for every thread, when the process is about to end.
void release_all_robust_futexes();

}  // namespace transom::os::i386
