// The steps are in the order of the kernel's syscall_trace_enter and syscall_exit_work.
#include "loader/linux/interception.h"

#include <cerrno>

#include "loader/linux/arguments.h"
#include "loader/linux/strace.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

using runtime::Thread;

long perform_and_print(Thread& thread) {
  Trace trace;
  trace.begin(thread.registers.gpr[abi::kRax], arguments_of(thread));
  const long result = perform_call(thread);
  trace.end(result);
  return result;
}

}  // namespace

void intercept_call(Thread& thread) {
  ThreadData& data = thread_data(thread);
  uint64_t& rax = thread.registers.gpr[abi::kRax];
  // Until the call is made, rax holds the result that it has if it is skipped.
  data.call_number = static_cast<int64_t>(std::exchange(rax, -ENOSYS));

  long result = static_cast<long>(rax);
  if (static_cast<int>(data.call_number) != -1) {
    rax = data.call_number;
    result = is_intercepted(data, kStrace) ? perform_and_print(thread) : perform_call(thread);
  }

  finish_call(thread, result);
}

void start_interceptors(ThreadData& data) {
  if (runtime::process.options.strace) data.interceptors |= kStrace;
}

void inherit_interceptors(const ThreadData& parent, ThreadData& child) {
  child.interceptors = parent.interceptors & (kStrace | kSeccomp);
}

}  // namespace transom::os
