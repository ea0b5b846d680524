// wait4 and waitid for a tracer. They only look at what the host has to report, until that is something that
// the guest may see.
#include <sys/wait.h>

#include <climits>

#include "loader/base/function_ref.h"
#include "loader/base/guest_copy.h"
#include "loader/cache/own_descriptors.h"
#include "loader/linux/host_call.h"
#include "loader/linux/ptrace/tracees.h"
#include "loader/linux/ptrace/tracer.h"
#include "loader/linux/signals.h"
#include "loader/runtime/pause.h"

namespace transom::os::ptrace {
namespace {

// How long WNOHANG waits for a thread that is being fetched. After that, its SIGCHLD must do.
constexpr uint64_t kPatienceMs = 200;

// Takes the host's report of one child. `shown` is the status of a tracee's stop, or else 0. Returns 0 if there
// was none after all.
using Take = FunctionRef<long(int id, int shown)>;

// An interrupted wait, as the kernel leaves it.
long give_way_to_signal(runtime::Thread& thread) {
  thread_data(thread).trace.call = thread_data(thread).call_number =
      static_cast<int64_t>(thread.registers.gpr[abi::kRax]);
  return kRestartIfAsked;
}

long wait_for_report(int kind, int id, int options, Take take) {
  runtime::Thread& thread = runtime::current_thread();
  const bool hangs = (options & WNOHANG) == 0;
  for (Backoff backoff;;) {
    // A thread that the guest does not wait for may need a trap passed on, and the awaited one may need it.
    const bool polls = kind != P_ALL && tracees.lock()->any_runs_beside(kind == P_PID ? id : 0);
    siginfo_t report = {};
    std::atomic<bool>& awaits_any = thread_data(thread).trace.awaits_any_tracee;
    awaits_any = kind == P_ALL && hangs;
    const long result = host_call(SYS_waitid, kind, id, &report, options | WNOWAIT | (polls ? WNOHANG : 0));
    awaits_any = false;
    if (result != 0) return result;
    if (report.si_pid != 0) {
      const std::optional<int> shown =
          report.si_code == CLD_TRAPPED ? tracees.lock()->handle_host_stop(report.si_pid, report.si_status) : 0;
      if (!shown) {
        call_tracer_of(report.si_pid);
        backoff.sleep();
      } else if (report.si_code != CLD_TRAPPED || *shown != 0) {
        const bool has_ended = report.si_code <= CLD_DUMPED && (options & WNOWAIT) == 0;
        if (has_ended) tracees.lock()->remove(report.si_pid);
        if (const long taken = take(report.si_pid, *shown)) return taken;
      }
      continue;
    }
    if (polls && tracees.lock()->collect()) continue;
    if (!hangs && (backoff.slept_ms() >= kPatienceMs || !tracees.lock()->is_overdue(kind == P_PID ? id : 0)))
      return 0;
    backoff.sleep();
    if (hangs && thread.signal_pending != 0) return give_way_to_signal(thread);
  }
}

}  // namespace

long wait4(int process, uint64_t status, int options, uint64_t usage) {
  constexpr unsigned kKnown = WNOHANG | WUNTRACED | WCONTINUED | __WNOTHREAD | __WCLONE | __WALL;
  if ((options & ~kKnown) != 0) return -EINVAL;
  if (process == INT_MIN) return -ESRCH;
  const int kind = process == -1 ? P_ALL : process > 0 ? P_PID : P_PGID;
  return wait_for_report(kind, process < 0 ? -process : process, options | WEXITED, [&](int id, int shown) {
    int taken = 0;
    const long result = sys(SYS_wait4, id, &taken, options | WNOHANG, usage);
    if (result <= 0) return result == -ECHILD ? 0 : result;
    if (shown != 0 && WIFSTOPPED(taken)) taken = W_STOPCODE(shown);
    return status == 0 || write_guest(status, taken) ? result : -EFAULT;
  });
}

long waitid(int kind, int id, uint64_t info, int options, uint64_t usage) {
  siginfo_t taken = {};
  const long result = wait_for_report(kind, id, options, [&](int child, int shown) -> long {
    const long error = sys(SYS_waitid, P_PID, child, &taken, options | WNOHANG, usage);
    if (shown != 0 && taken.si_code == CLD_TRAPPED) taken.si_status = shown;
    return failed(error) && error != -ECHILD ? error : taken.si_pid;
  });
  if (result < 0) return result;
  return info == 0 || copy_to_guest(info, &taken, offsetof(siginfo_t, si_status) + sizeof(int)) ? 0 : -EFAULT;
}

// Asking ptrace could be fatal under a seccomp filter, for a shell that traces nothing.
bool is_tracee_stop(int id, int status, int options) {
  constexpr SignalSet kStopSignals = set_of(SIGSTOP) | set_of(SIGTSTP) | set_of(SIGTTIN) | set_of(SIGTTOU);
  if ((options & WUNTRACED) == 0 || status > kSignalCount || (set_of(status) & kStopSignals) == 0) return true;
  const long state = cache::with_own_descriptors(
      -1, [&]() -> long { return runtime::scheduling_state(Text<32>("/proc/", id, "/stat").c_str()); });
  return state != 0 ? state == 't' : HostThread(id).is_at_hand();
}

int adopt_stop(int id, int status) {
  auto all = tracees.lock();
  if (const std::optional<int> shown = all->handle_host_stop(id, status)) return *shown;
  all->find(id)->taken_status = status;
  for (Backoff backoff;;) {
    TracedThread* thread = all->find(id);
    if (thread == nullptr || sys(SYS_tkill, id, 0) == -ESRCH) return 0;
    if (thread->taken_status == 0) return thread->is_stopped() ? thread->mailbox().status : 0;
    all.while_unlocked([&] {
      call_tracer_of(id);
      backoff.sleep();
    });
  }
}

}  // namespace transom::os::ptrace
