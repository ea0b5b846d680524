// Host system calls made on the guest's behalf.
#pragma once

#include <cstdint>

#include "loader/base/syscall.h"
#include "loader/runtime/thread.h"

extern "C" {
long transom_host_call(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, long number,
                       const std::atomic<uint32_t>* signal_pending);
// A signal that arrives in [check, done) finds the call not yet made, or rewound by the kernel for a restart.
// The handler sends it to `restart`.
extern const char transom_host_call_check[], transom_host_call_done[], transom_host_call_restart[];
}

namespace transom::os {

// Results that never reach the guest.
inline constexpr long kRestart = INT64_MIN;       // deliver signals, then run the `syscall` instruction again
inline constexpr long kNoResult = INT64_MIN + 1;  // sigreturn has set all the registers

// Like sys(), but gives kRestart rather than start, or sleep, while a signal waits to be delivered.
template <typename... Words>
[[gnu::always_inline]] inline long host_call(long number, Words... words) {
  const uint64_t word[6] = {to_word(words)...};
  return transom_host_call(word[0], word[1], word[2], word[3], word[4], word[5], number,
                           &runtime::current_thread().signal_pending);
}

}  // namespace transom::os
