// x86-64 core files, in place of the host's dump of the loader.
#pragma once

#include <signal.h>

#include "loader/linux/signals.h"

namespace transom::os::coredump {

// Those whose default action dumps core.
inline constexpr SignalSet kSignals = set_of(SIGQUIT) | set_of(SIGILL) | set_of(SIGTRAP) | set_of(SIGABRT) |
                                      set_of(SIGBUS) | set_of(SIGFPE) | set_of(SIGSEGV) | set_of(SIGXCPU) |
                                      set_of(SIGXFSZ) | set_of(SIGSYS);

// RLIMIT_CORE, or 0 if that leaves no room for a core.
uint64_t size_limit();

// The process is about to die of this signal. Writes its core where the kernel would, if it would. Other
// threads never run the guest again.
void dump(runtime::Thread& thread, const siginfo_t& info);

// For another thread, on that errand.
[[noreturn]] void join_dump(runtime::Thread& thread);

}  // namespace transom::os::coredump
