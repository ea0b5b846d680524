// A reserved signal that the guest blocks waits in the loader, where signalfd and another thread's sigwait
// cannot see it. So for the length of a call that could take it, the host blocks it too and has a copy in its
// queue.
#pragma once

#include "loader/base/function_ref.h"
#include "loader/base/watches.h"
#include "loader/linux/thread_data.h"

namespace transom::os {

// After a delivery has left a new one deferred: has the threads that are waiting look again.
void announce_deferred(runtime::Thread& thread);

// It gets the mask that the host is to wait under, or null, and must not touch the guest's memory itself.
using HostWait = FunctionRef<long(const SignalSet* mask)>;

long wait_among_deferred(const SignalSet* mask, HostWait wait);

template <typename Wait>
[[gnu::always_inline]] inline long showing_deferred(const SignalSet* mask, Wait wait) {
  return is_watching(kDeferredSignals) ? wait_among_deferred(mask, wait) : wait(mask);
}

}  // namespace transom::os
