// x86-64 Linux's signal frame on the guest's stack.
#pragma once

#include <optional>

#include "loader/linux/signals.h"

namespace transom::os {

inline constexpr uint64_t kResumeFlag = 1 << 16;

// Saves the thread's state, with `mask` as the one to go back to, and points the thread at the handler. Returns
// false if there is no room. After a fault, the saved flags have RF set, as the processor leaves them.
[[nodiscard]] bool push_frame(runtime::Thread& thread, const siginfo_t& info, const SignalAction& action,
                              SignalSet mask, bool after_fault);

// These two are for a thread whose handler has returned. Each fails if the frame is bad.
std::optional<SignalSet> saved_mask(const runtime::Thread& thread);
[[nodiscard]] bool pop_frame(runtime::Thread& thread);

}  // namespace transom::os
