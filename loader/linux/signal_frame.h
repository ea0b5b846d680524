// Linux's signal frames on the guest's stack. sigreturn is in the same files.
#pragma once

#include "loader/linux/signals.h"

namespace transom::os {

inline constexpr uint64_t kResumeFlag = 1 << 16;

// Saves the thread's state, with `mask` as the one to go back to, and points the thread at the handler. Returns
// false if there is no room. After a fault, the saved flags have RF set, as the processor leaves them.
[[nodiscard]] bool push_frame(runtime::Thread& thread, const siginfo_t& info, const SignalAction& action,
                              SignalSet mask, bool after_fault);

namespace i386 {

[[nodiscard]] bool push_frame(runtime::Thread& thread, const siginfo_t& info, const SignalAction& action,
                              SignalSet mask, bool after_fault);

}  // namespace i386
}  // namespace transom::os
