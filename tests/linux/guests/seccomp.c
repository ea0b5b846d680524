// seccomp's actions and rules. qemu-user has no seccomp.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/linux/guests/filters.h"
#include "tests/linux/guests/signal_tools.h"

static int killed_by(int status) { return WIFSIGNALED(status) ? WTERMSIG(status) : 0; }

CASE(seccomp_judges_the_guests_number_architecture_and_arguments) {
  FILTER(LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0),
         RETURN(SECCOMP_RET_KILL_PROCESS), LOAD(nr), ON(SYS_mkdir, ERROR(EDOM)), ON(SYS_getppid, ERROR(0)),
         ON(SYS_getuid, ERROR(0xffff)), ON(0x40000000 | SYS_getpid, ERROR(EXDEV)), SKIP_UNLESS(SYS_lseek, 3),
         LOAD_HIGH(args[1]), ON(7, ERROR(EINTR)), RETURN(SECCOMP_RET_ALLOW));
  CHECK(prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER);
  CHECK(strstr(get_file("/proc/self/status", NULL), "Seccomp:\t2\n") != NULL);
  CHECK_FAILS(syscall(SYS_mkdir, "a", 0700), EDOM);
  CHECK(syscall(SYS_mkdirat, -100, "a", 0700) == 0);
  CHECK(syscall(SYS_getppid) == 0);
  CHECK_FAILS(syscall(SYS_getuid), 4095);
  CHECK_FAILS(syscall(0x40000000 | SYS_getpid), EXDEV);
  CHECK_FAILS(lseek(-1, 7L << 32, SEEK_SET), EINTR);
  CHECK_FAILS(lseek(-1, 7, SEEK_SET), EBADF);
}

CASE(seccomp_runs_every_instruction) {
#define STEP(code, k) BPF_STMT(code, k)
  FILTER(LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpgid, 1, 0), RETURN(SECCOMP_RET_ALLOW),
         LOAD(args[1]), STEP(BPF_MISC | BPF_TAX, 0), STEP(BPF_STX, 15), LOAD(args[2]),
         STEP(BPF_ALU | BPF_MUL | BPF_X, 0), STEP(BPF_ALU | BPF_SUB | BPF_K, 5), STEP(BPF_ALU | BPF_NEG, 0),
         STEP(BPF_ALU | BPF_RSH | BPF_X, 0), STEP(BPF_ALU | BPF_DIV | BPF_K, 7), STEP(BPF_ST, 0),
         STEP(BPF_LDX | BPF_W | BPF_LEN, 0), STEP(BPF_MISC | BPF_TXA, 0), STEP(BPF_ALU | BPF_LSH | BPF_K, 2),
         STEP(BPF_LDX | BPF_MEM, 0), STEP(BPF_ALU | BPF_XOR | BPF_X, 0), STEP(BPF_LDX | BPF_MEM, 15),
         BPF_JUMP(BPF_JMP | BPF_JSET | BPF_X, 0, 0, 1), STEP(BPF_ALU | BPF_ADD | BPF_X, 0),
         STEP(BPF_ALU | BPF_AND | BPF_K, 0x7ff), STEP(BPF_ALU | BPF_OR | BPF_K, ERROR(0x800)),
         STEP(BPF_RET | BPF_A, 0));
  for (uint32_t x = 1; x < 70; x += 3) {
    uint32_t expected = ((5 - 1234567 * x) >> x % 32) / 7 ^ 256;
    if ((expected & x) != 0) expected += x;
    CHECK_FAILS(syscall(SYS_getpgid, 0, x, 1234567), (int)(expected % 0x800 + 0x800));
  }
}

static void add_filter_without_rights(void) {
  CHECK(geteuid() != 0 || setuid(65534) == 0);
  const struct sock_fprog malformed = {1, &(struct sock_filter)LOAD(nr)};
  if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 0)
    CHECK_FAILS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &malformed), EACCES);
}

CASE(seccomp_refuses_what_is_malformed) {
  CHECK(status_of(add_filter_without_rights) == 0);
  const int mode = prctl(PR_GET_SECCOMP);
  const struct sock_filter wrong[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 64), BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 2),
      BPF_STMT(BPF_LD | BPF_H | BPF_ABS, 0),  BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, 3),
      BPF_STMT(BPF_ALU | BPF_DIV | BPF_K, 0), BPF_STMT(BPF_ALU | BPF_LSH | BPF_K, 32),
      BPF_STMT(BPF_LD | BPF_MEM, 0),          BPF_STMT(BPF_ST, 16),
      BPF_STMT(BPF_JMP | BPF_JA, 1),          SKIP_UNLESS(0, 1),
      BPF_STMT(BPF_RET | BPF_X, 0),           BPF_STMT(0x104, 0)};
  for (size_t i = 0; i < sizeof wrong / sizeof *wrong; ++i)
    CHECK_FAILS(TRY_FILTER(0, wrong[i], RETURN(SECCOMP_RET_ALLOW)), EINVAL);
  CHECK_FAILS(TRY_FILTER(0, LOAD(nr)), EINVAL);
  CHECK_FAILS(TRY_FILTER(1 << 20, RETURN(SECCOMP_RET_ALLOW)), EINVAL);
  CHECK_FAILS(try_filter(0, BAD_POINTER, 0), EINVAL);
  CHECK_FAILS(try_filter(0, BAD_POINTER, BPF_MAXINSNS + 1), EINVAL);
  CHECK_FAILS(try_filter(0, BAD_POINTER, 1), EFAULT);
  CHECK_FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, NULL), EFAULT);
  CHECK_FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL), EINVAL);
  CHECK(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &(uint32_t){SECCOMP_RET_KILL_PROCESS}) == 0);
  CHECK_FAILS(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &(uint32_t){0x12340000}), EOPNOTSUPP);
  CHECK(prctl(PR_GET_SECCOMP) == mode);
}

CASE(seccomp_takes_the_longest_filter) {
  static struct sock_filter longest[BPF_MAXINSNS] = {LOAD(nr), SKIP_UNLESS(SYS_getpgid, 3), LOAD(args[0]),
                                                     ON(1, ERROR(EDOM))};
  for (int i = 5; i < BPF_MAXINSNS; ++i) longest[i] = (struct sock_filter)RETURN(SECCOMP_RET_ALLOW);
  CHECK(try_filter(0, longest, BPF_MAXINSNS) == 0);
  CHECK_FAILS(getpgid(1), EDOM);
  CHECK(getpgid(0) >= 0);
}

static siginfo_t trapped;
static greg_t trapped_at;
static greg_t trapped_number;

static void emulate(int number, siginfo_t* info, void* context) {
  (void)number;
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  trapped = *info;
  trapped_at = registers[REG_RIP];
  trapped_number = registers[REG_RAX];
  registers[REG_RAX] = registers[REG_RDI] + 1;
}

static void make_trapped_call(void) { syscall(SYS_getpgid, 0); }

CASE(seccomp_traps_to_a_handler) {
  answer_call(SYS_getpgid, SECCOMP_RET_TRAP | 0x1234);
  CHECK(killed_by(status_of(make_trapped_call)) == SIGSYS);
  handle(SIGSYS, emulate, 0);
  CHECK(syscall(SYS_getpgid, 41) == 42);
  CHECK(trapped.si_code == 1 && trapped.si_errno == 0x1234 && trapped.si_syscall == SYS_getpgid);
  CHECK(trapped.si_arch == AUDIT_ARCH_X86_64 && trapped_number == SYS_getpgid);
  CHECK((greg_t)trapped.si_call_addr == trapped_at && memcmp((char*)trapped_at - 2, "\x0f\x05", 2) == 0);
  change_mask(SIG_BLOCK, SIGSYS);
  CHECK(killed_by(status_of(make_trapped_call)) == SIGSYS);

  // A filter sees that same address.
  FILTER(LOAD(nr), SKIP_UNLESS(SYS_getppid, 3), LOAD(instruction_pointer),
         ON((uint32_t)trapped_at, ERROR(EDOM)), RETURN(SECCOMP_RET_ALLOW));
  CHECK_FAILS(syscall(SYS_getppid), EDOM);
  CHECK(getppid() > 0);
}

CASE(seccomp_obeys_the_strictest_and_then_the_newest) {
  answer_call(SYS_getpgid, SECCOMP_RET_LOG);
  CHECK(getpgid(0) >= 0);
  answer_call(SYS_getpgid, SECCOMP_RET_TRACE);
  CHECK_FAILS(getpgid(0), ENOSYS);
  answer_call(SYS_getpgid, ERROR(EDOM));
  answer_call(SYS_getpgid, ERROR(EXDEV));
  answer_call(SYS_getpgid, SECCOMP_RET_USER_NOTIF);
  CHECK_FAILS(getpgid(0), EXDEV);
  CHECK_FAILS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT), EINVAL);
  answer_call(SYS_getpgid, 0x00010000);
  CHECK(killed_by(status_of(make_trapped_call)) == SIGSYS);
}

static void* call_and_return(void* result) {
  getpgid(0);
  return result;
}

static void call_in_thread(void) {
  pthread_t thread;
  void* result = NULL;
  CHECK(pthread_create(&thread, NULL, call_and_return, "returned") == 0 && pthread_join(thread, &result) == 0);
  CHECK(result == NULL);
}

CASE(seccomp_kills_a_thread_or_the_process) {
  handle(SIGSYS, emulate, 0);
  answer_call(SYS_getpgid, SECCOMP_RET_KILL_THREAD);
  CHECK(status_of(call_in_thread) == 0 && killed_by(status_of(make_trapped_call)) == SIGSYS);
  const pid_t child = vfork();
  if (child == 0) _exit(getpgid(0) < 0);
  CHECK(killed_by(wait_for(child)) == SIGSYS);
  answer_call(SYS_getpgid, SECCOMP_RET_KILL_PROCESS);
  CHECK(killed_by(status_of(call_in_thread)) == SIGSYS);
}

static pthread_barrier_t barrier;
static pid_t sibling;

static void* report_error(void* diverges) {
  sibling = gettid();
  if (diverges != NULL) answer_call(SYS_getsid, ERROR(EXDEV));
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  return (void*)(long)(getpgid(0) < 0 ? errno : 0);
}

// Gives the result of adding a filter, and the sibling's error under it.
static long add_beside_sibling(unsigned flags, int diverges, int error, long* its_error) {
  pthread_t thread;
  pthread_barrier_init(&barrier, NULL, 2);
  CHECK(pthread_create(&thread, NULL, report_error, diverges ? &thread : NULL) == 0);
  pthread_barrier_wait(&barrier);
  const long result = TRY_FILTER(flags, LOAD(nr), ON(SYS_getpgid, ERROR(error)), RETURN(SECCOMP_RET_ALLOW));
  pthread_barrier_wait(&barrier);
  CHECK(pthread_join(thread, (void**)its_error) == 0);
  // It has a moment left to live.
  while (syscall(SYS_tgkill, getpid(), sibling, 0) == 0) sched_yield();
  return result;
}

CASE(seccomp_binds_other_threads_only_with_tsync) {
  long error;
  CHECK(add_beside_sibling(0, 0, EDOM, &error) == 0 && error == 0);
  const long blocker = add_beside_sibling(SECCOMP_FILTER_FLAG_TSYNC, 1, E2BIG, &error);
  CHECK(blocker == sibling && error == EDOM);
  CHECK_FAILS(getpgid(0), EDOM);
  CHECK(add_beside_sibling(SECCOMP_FILTER_FLAG_TSYNC, 0, E2BIG, &error) == 0 && error == E2BIG);
}

ROLE(expect_filters) {
  CHECK_FAILS(getpgid(0), EXDEV);
  CHECK_FAILS(syscall(SYS_access, "/", 0), EDOM);
  if (arguments[2] != NULL) execl(program, program, "expect_filters", NULL);
  CHECK(arguments[2] == NULL);
}

static void run_copy(void) { _exit(execle("copy", "copy", "expect_filters", "again", NULL, (char*[]){NULL})); }

CASE(seccomp_filters_outlive_fork_and_execve) {
  size_t size;
  const char* bytes = get_file(program, &size);
  put_file("copy", bytes, size, 0755);
  FILTER(LOAD(nr), ON(SYS_getpgid, ERROR(EDOM)), SKIP_UNLESS(SYS_access, 3), LOAD(args[1]), ON(0, ERROR(EDOM)),
         RETURN(SECCOMP_RET_ALLOW));
  answer_call(SYS_getpgid, ERROR(EXDEV));
  CHECK(status_of(run_copy) == 0);
  CHECK(chmod("copy", 04755) == 0 && status_of(run_copy) == 0);
}

static void stay_within_strict_mode(void) {
  char byte;
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
  CHECK_FAILS(read(-1, &byte, 1), EBADF);
  CHECK_FAILS(write(-1, &byte, 1), EBADF);
  syscall(SYS_exit, 7);
}

static void leave_strict_mode(void) { CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 0, NULL) == 0); }

CASE(seccomp_strict_mode_allows_four_calls) {
  if (prctl(PR_GET_SECCOMP) != 0) return;  // as in a container
  CHECK(status_of(stay_within_strict_mode) == 7 << 8);
  CHECK(killed_by(status_of(leave_strict_mode)) == SIGKILL);
}

CASE(seccomp_does_not_see_the_vdso) {
  struct timespec now;
  FILTER(LOAD(nr), ON(SYS_time, ERROR(EDOM)), ON(SYS_clock_gettime, ERROR(EDOM)), RETURN(SECCOMP_RET_ALLOW));
  CHECK(time(NULL) > 0 && clock_gettime(CLOCK_MONOTONIC_COARSE, &now) == 0);
  CHECK_FAILS(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now), EDOM);
  CHECK_FAILS(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now), EDOM);
}
