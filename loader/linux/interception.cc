// The steps are in the order of the kernel's syscall_trace_enter and syscall_exit_work.
#include "loader/linux/interception.h"

#include <cerrno>

#include "loader/base/watches.h"
#include "loader/linux/arguments.h"
#include "loader/linux/ptrace/tracee.h"
#include "loader/linux/seccomp/seccomp.h"
#include "loader/linux/signals.h"
#include "loader/linux/strace.h"
#include "loader/linux/user_dispatch.h"
#include "loader/linux/vdso.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

using runtime::Thread;

long perform_and_print(Thread& thread) {
  if (!is_intercepted(thread_data(thread), kStrace)) return perform_call(thread);
  Trace trace;
  trace.begin(thread);
  const long result = perform_call(thread);
  trace.end(result);
  return result;
}

}  // namespace

void intercept_call(Thread& thread) {
  ThreadData& data = thread_data(thread);
  uint64_t& rax = thread.registers.gpr[abi::kRax];
  if (is_vdso_work(thread)) return finish_call(thread, perform_and_print(thread));
  // Until the call is made, rax holds the result that it has if it is skipped.
  data.call_number = static_cast<int64_t>(std::exchange(rax, -ENOSYS));
  if (is_intercepted(data, kUserDispatch) && dispatches_to_user(thread)) return;
  if (ptrace::is_traced(data) && !ptrace::stop_at_call_entry(thread)) return;
  const Ruling ruling =
      is_intercepted(data, kSeccomp) ? apply_filters(thread, thread.registers.rip) : Ruling::kGoesAhead;
  if (ruling == Ruling::kTrapped) return;
  const bool is_made = ruling == Ruling::kGoesAhead && static_cast<int>(data.call_number) != -1;
  if (is_made) rax = data.call_number;
  const long result = is_made ? perform_and_print(thread) : static_cast<long>(rax);
  if (ptrace::is_traced(data)) return ptrace::finish_traced_call(thread, result);
  if (is_made) finish_call(thread, result);
}

siginfo_t roll_back_call(Thread& thread, int code, int detail, uint64_t instruction_pointer) {
  const int64_t number = thread_data(thread).call_number;
  thread.registers.gpr[abi::kRax] = number;
  siginfo_t info = {};
  info.si_signo = SIGSYS;
  info.si_errno = detail;
  info.si_code = code;
  info.si_call_addr = to_pointer(instruction_pointer);
  info.si_syscall = static_cast<int>(number);
  info.si_arch = call_architecture(thread);
  return info;
}

void start_interceptors(ThreadData& data) {
  data.seccomp.process = SeccompState::kFirstProcess;
  if (runtime::process.options.rootfs != nullptr) set_watch(kRootfs, true);
  if (runtime::process.options.strace) data.interceptors |= kStrace;
}

void inherit_interceptors(const ThreadData& parent, ThreadData& child) {
  child.interceptors = parent.interceptors & (kStrace | kSeccomp);
}

}  // namespace transom::os
