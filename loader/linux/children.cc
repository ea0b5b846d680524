// Waiting for children, among which a daemon's supervisor must not show.
#include <sys/wait.h>

#include "loader/base/guest_copy.h"
#include "loader/cache/location.h"
#include "loader/linux/calls.h"
#include "loader/linux/host_call.h"
#include "loader/linux/ptrace/tracer.h"

namespace transom::os {
namespace {

int hiding_supervisor(int options) { return cache::location().hides_child ? options & ~__WALL : options; }

// A child that has asked to be traced is first heard of here, perhaps in a stop that the guest must not see.
[[gnu::cold]] long check_stop(int child, Address status, int options) {
  const int stop = read_guest<int>(status).value_or(0) >> 8;
  if (!ptrace::is_tracee_stop(child, stop, options)) return child;
  const int shown = ptrace::adopt_stop(child, stop);
  return shown != 0 && write_guest(status, W_STOPCODE(shown)) ? child : 0;
}

}  // namespace

long sys_wait4(int process, Address status, int options, Address usage) {
  if (process == -1) options = hiding_supervisor(options);
  if (!ptrace::has_tracees.load(std::memory_order_relaxed)) {
    int unwanted = 0;
    const Address place = status != 0 ? status : to_address(&unwanted);
    const long child = host_call(SYS_wait4, process, place, options, usage);
    if (child <= 0 || !WIFSTOPPED(read_guest<int>(place).value_or(0))) return child;
    if (check_stop(static_cast<int>(child), place, options) != 0) return child;
  }
  return ptrace::wait4(process, status, options, usage);
}

long sys_waitid(int kind, int id, Address info, int options, Address usage) {
  if (kind == P_ALL) options = hiding_supervisor(options);
  if (!ptrace::has_tracees.load(std::memory_order_relaxed)) {
    siginfo_t report;
    const Address place = info != 0 ? info : to_address(&report);
    const long result = host_call(SYS_waitid, kind, id, place, options, usage);
    if (result != 0 || read_guest<int>(place + offsetof(siginfo_t, si_code)) != CLD_TRAPPED) return result;
    const Address status = place + offsetof(siginfo_t, si_status);
    const int shown = ptrace::adopt_stop(read_guest<int>(place + offsetof(siginfo_t, si_pid)).value_or(0),
                                         read_guest<int>(status).value_or(0));
    if (shown != 0) return write_guest(status, shown) ? 0 : -EFAULT;
  }
  return ptrace::waitid(kind, id, info, options, usage);
}

}  // namespace transom::os
