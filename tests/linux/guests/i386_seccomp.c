// Filters for i386 calls, in a process of either width.
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/linux/guests/signal_tools.h"

enum { kExit32 = 1, kGetpid32 = 20, kMkdir32 = 39, kDup32 = 41, kGetppid32 = 64 };

static int call_32(int number, int argument) {
  __asm__ volatile("int $0x80" : "+a"(number) : "b"(argument) : "memory");
  return number;
}

static siginfo_t trapped;

static void note_trap(int number, siginfo_t* info, void* context) {
  (void)number;
  trapped = *info;
  ((ucontext_t*)context)->uc_mcontext.gregs[kAx] = 77;
}

ROLE(find_mkdir_refused) { CHECK(call_32(kMkdir32, 0) == -EDOM); }

CASE(a_filter_sees_i386_calls) {
  struct sock_filter instructions[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_I386, 0, 8),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kMkdir32, 4, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kGetppid32, 4, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kDup32, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, STDERR_FILENO, 0, 2),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP | 5),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const struct sock_fprog filter = {sizeof instructions / sizeof *instructions, instructions};
  handle(SIGSYS, note_trap, 0);
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  CHECK(call_32(kDup32, STDERR_FILENO) == -EDOM && call_32(kDup32, STDOUT_FILENO) > 0);
  CHECK(call_32(kGetppid32, 0) == 77 && call_32(kGetpid32, 0) == getpid());
  CHECK(trapped.si_arch == AUDIT_ARCH_I386 && trapped.si_syscall == kGetppid32 && trapped.si_errno == 5);
  CHECK(mkdir("folder", 0700) == BY_WIDTH(0, -1));
  CHECK(execl(program, "x", "find_mkdir_refused", NULL) == 0);
}

static void exit_in_strict_mode(void) {
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
  call_32(kExit32, 9);
}

static void ask_too_much_in_strict_mode(void) {
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
  call_32(0, 0);  // which is read for x86-64
  call_32(kExit32, 9);
}

CASE(strict_mode_counts_by_i386_numbers) {
  // A process that is under a filter already may not ask for it.
  if (prctl(PR_GET_SECCOMP) != 0) return;
  CHECK(status_of(exit_in_strict_mode) == 9 << 8);
  CHECK(WTERMSIG(status_of(ask_too_much_in_strict_mode)) == SIGKILL);
}
