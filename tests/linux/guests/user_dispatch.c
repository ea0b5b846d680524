// Syscall user dispatch.
#include <linux/audit.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "tests/linux/guests/signal_tools.h"

static volatile char selector;
static siginfo_t dispatched;

static void emulate(int number, siginfo_t* info, void* context) {
  (void)number;
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  selector = SYSCALL_DISPATCH_FILTER_ALLOW;
  dispatched = *info;
  CHECK((greg_t)info->si_call_addr == registers[kIp]);
  registers[kAx] += 1000;
}

static long dispatch_outside(const void* start, size_t size) {
  return prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, start, size, &selector);
}

static void call_with_selector_blocking(void) {
  selector = SYSCALL_DISPATCH_FILTER_BLOCK;
  CHECK(syscall(SYS_getpid) == getpid());
}

static void call_with_bad_selector(void) {
  CHECK(dispatch_outside(NULL, 0) == 0);
  selector = 2;
}

CASE(user_dispatch_turns_calls_into_signals) {
  const pid_t process = getpid();
  handle(SIGSYS, emulate, 0);
  CHECK_FAILS(dispatch_outside(&process, 0), EINVAL);
  CHECK_FAILS(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, &selector), EINVAL);
  CHECK(dispatch_outside(NULL, 0) == 0 && syscall(SYS_getpid) == process);
  selector = SYSCALL_DISPATCH_FILTER_BLOCK;
  CHECK(syscall(SYS_getpid) == SYS_getpid + 1000);
  CHECK(dispatched.si_code == 2 && dispatched.si_syscall == SYS_getpid &&
        dispatched.si_arch == BY_WIDTH(AUDIT_ARCH_X86_64, AUDIT_ARCH_I386));

  // A child starts without it.
  CHECK(status_of(call_with_selector_blocking) == 0);
  CHECK(WTERMSIG(status_of(call_with_bad_selector)) == SIGSYS);

  CHECK(dispatch_outside(dispatched.si_call_addr, 1) == 0);
  selector = SYSCALL_DISPATCH_FILTER_BLOCK;
  // On i386 both calls are made by one instruction of the vDSO.
  CHECK(syscall(SYS_getpid) == process && getpid() == BY_WIDTH(SYS_getpid + 1000, process));
  CHECK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) == 0);
  call_with_selector_blocking();
}
