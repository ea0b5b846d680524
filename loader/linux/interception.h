// The one slow path for a thread whose system calls something watches or judges. Any other thread pays for a
// single test of ThreadData::interceptors.
#pragma once

#include <cstdint>

#include "loader/linux/thread_data.h"

namespace transom::os {

// Bits of ThreadData::interceptors. Any thread may change them, with effect from the owner's next call.
enum Interceptor : uint32_t {
  kStrace = 1 << 0,
  kUserDispatch = 1 << 1,
  kTracer = 1 << 2,
  kSeccomp = 1 << 3,
};

inline bool is_intercepted(const ThreadData& data, Interceptor by) { return (data.interceptors & by) != 0; }

// In place of the whole of os::system_call.
void intercept_call(runtime::Thread& thread);

// Once, for the first thread, when the options are known.
void start_interceptors(ThreadData& data);

// For a new thread or process, before it runs. After a fork, both are the same object.
void inherit_interceptors(const ThreadData& parent, ThreadData& child);

// Leaves the registers as the intercepted call found them, and gives the SIGSYS that answers it.
siginfo_t roll_back_call(runtime::Thread& thread, int code, int detail, uint64_t instruction_pointer);

// dispatch.cc. Makes the call that the registers describe, and gives its result, kRestart or kNoResult.
long perform_call(runtime::Thread& thread);

// The same for an x86-64 call that is made on behalf of an i386 one.
long perform_widened(const Call& call);

// Puts such a result in the registers. To repeat the call, it steps back, and rax must have the call's number.
void finish_call(runtime::Thread& thread, long result);

}  // namespace transom::os
