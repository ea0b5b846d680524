// The traced thread's part: see protocol.h. Each function here may stop for the tracer, who may then change any
// register.
#pragma once

#include <signal.h>

#include <cstdint>

#include "loader/linux/interception.h"
#include "loader/linux/signals.h"

namespace transom::os::ptrace {

inline bool is_traced(const ThreadData& data) { return is_intercepted(data, kTracer); }

// PTRACE_TRACEME. The parent of a vfork child sleeps, and could not pass the loader's own traps on. So such a
// child asks the kernel only as it executes a program, by pay_traceme().
long trace_me(runtime::Thread& thread);
long pay_traceme(runtime::Thread& thread);

// The thread has been fetched.
void visit_tracer(runtime::Thread& thread);

// With ThreadData::call_number set. Returns false if the tracer has dealt with the whole call.
bool stop_at_call_entry(runtime::Thread& thread);
// For SECCOMP_RET_TRACE. Returns false if no tracer wants to know.
bool stop_for_seccomp(runtime::Thread& thread, uint16_t data);
// With the result in rax. It does nothing for a thread that is not traced.
void stop_at_call_exit(runtime::Thread& thread);
// In place of finish_call, for a traced thread or a diverted result.
void finish_traced_call(runtime::Thread& thread, long result);
// If TraceState::call was interrupted, has it fail or start again. `handler` is about to run, or is null.
void settle_call(runtime::Thread& thread, const SignalAction* handler);

// Says whether the signal that the thread has caused is still to be delivered. See push_frame for
// `after_fault`.
bool stop_for_fault(runtime::Thread& thread, siginfo_t& info, bool after_fault);
// A stepping thread has got to the first instruction of a handler.
void stop_in_handler(runtime::Thread& thread);

// In `exit`, while the thread still has its memory.
void prepare_for_exit(runtime::Thread& thread);

// The flag that has the kernel attach the child of a clone with these flags, or 0.
uint64_t flag_for_child(const ThreadData& parent, uint64_t flags);
// Before the child runs. After a fork, both are the same thread.
void inherit_tracer(const ThreadData& parent, runtime::Thread& child, uint64_t flags);
// In the parent. Returns `child`, the result of the call.
long stop_after_clone(runtime::Thread& thread, uint64_t flags, long child);

}  // namespace transom::os::ptrace
