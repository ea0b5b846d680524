// When a tracee stops: system calls, signals, group-stops and events.
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "tests/linux/guests/filters.h"
#include "tests/linux/guests/tracer_tools.h"

enum { kRestartIfAsked = -512, kRestartIfUnhandled = -514, kRestartFromBlock = -516 };
enum { kResumeFlag = 1 << 16 };

static int ends[2];
static volatile int handled;

static void count(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  ++handled;
}

static void await_state(pid_t thread, char state) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/stat", thread);
  for (char found = 0; found != state; usleep(1000)) {
    char* text = get_file(path, NULL);
    found = strrchr(text, ')')[2];
    free(text);
  }
}

static void make_three_calls(void) {
  CHECK(syscall(SYS_dup2, 77, 88) == 5 && syscall(SYS_getpid) == getppid());
  CHECK_FAILS(syscall(SYS_mkdir, "folder", 0700), EXDEV);
}

// Gives the registers at the entry of the next call with that number.
static struct user_regs_struct run_to_call(pid_t thread, unsigned number) {
  for (;;) {
    RUN_TO(thread, PTRACE_SYSCALL, CALL_STOP);
    const struct user_regs_struct registers = registers_of(thread);
    if (registers.orig_rax == number && registers.rax == (unsigned long)-ENOSYS) return registers;
  }
}

CASE(a_tracer_sees_and_changes_system_calls) {
  const pid_t child = start_traced(make_three_calls, PTRACE_O_TRACESYSGOOD);
  struct __ptrace_syscall_info info;
  RUN_TO(child, PTRACE_SYSCALL, CALL_STOP);
  CHECK(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof info, &info) == 80 && info.arch == AUDIT_ARCH_X86_64);
  CHECK(info.op == PTRACE_SYSCALL_INFO_ENTRY && info.entry.nr == SYS_dup2 && info.entry.args[1] == 88);
  RUN_TO(child, PTRACE_SYSCALL, CALL_STOP);
  CHECK(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof info, &info) == 33 && info.exit.rval == -EBADF);
  CHECK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rax), 5) == 0);

  struct user_regs_struct registers = run_to_call(child, SYS_getpid);
  registers.orig_rax = SYS_getppid;
  set_registers(child, &registers);
  registers = run_to_call(child, SYS_mkdir);
  registers.orig_rax = -1;
  registers.rax = -EXDEV;
  set_registers(child, &registers);
  RUN_TO(child, PTRACE_SYSCALL, CALL_STOP);
  CHECK(run_to_end(child, 0) == 0 && access("folder", F_OK) != 0);
}

static void exit_with_call(void) { _exit((int)syscall(SYS_mkdir, "folder", 0700)); }

CASE(a_tracer_emulates_a_call) {
  const pid_t child = start_traced(exit_with_call, 0);
  RUN_TO(child, PTRACE_SYSEMU, SIGTRAP);
  CHECK(registers_of(child).orig_rax == SYS_mkdir);
  CHECK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rax), 9) == 0);
  CHECK(run_to_end(child, 0) == 9 << 8 && access("folder", F_OK) != 0);
}

static void call_under_filter(void) {
  answer_call(SYS_mkdir, SECCOMP_RET_TRACE | 33);
  exit_with_call();
}

CASE(a_filter_hands_a_call_to_the_tracer) {
  const pid_t child = start_traced(call_under_filter, PTRACE_O_TRACESECCOMP);
  RUN_TO(child, PTRACE_CONT, EVENT(SECCOMP));
  CHECK(message_of(child) == 33 && registers_of(child).orig_rax == SYS_mkdir);
  CHECK(run_to_end(child, 0) == 0 && access("folder", F_OK) == 0);
}

static uint32_t refusal;

static void make_refused_call(void) {
  answer_call(SYS_getpgid, refusal);
  getpgid(0);
}

CASE(a_tracer_sees_a_refused_call_end_before_its_signal) {
  for (int kills = 0; kills < 2; ++kills) {
    refusal = kills ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_TRAP;
    const pid_t child = start_traced(make_refused_call, PTRACE_O_TRACESYSGOOD);
    run_to_call(child, SYS_getpgid);
    RUN_TO(child, PTRACE_SYSCALL, CALL_STOP);
    CHECK(registers_of(child).rax == SYS_getpgid);
    if (!kills) RUN_TO(child, PTRACE_SYSCALL, SIGSYS);
    CHECK(registers_of(child).orig_rax == SYS_getpgid &&
          WTERMSIG(run_to_end(child, kills ? 0 : SIGSYS)) == SIGSYS);
  }
}

static void vfork_briefly(void) {
  if (vfork() == 0) _exit(0);
}

CASE(a_step_into_vfork_may_end_with_continuing) {
  const pid_t child = start_traced(vfork_briefly, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEVFORKDONE);
  run_to_call(child, SYS_vfork);
  RUN_TO(child, PTRACE_SINGLESTEP, EVENT(VFORK_DONE));
  RUN_TO(child, PTRACE_CONT, SIGCHLD);
  CHECK(run_to_end(child, 0) == 0);
}

static void read_until_interrupted(void) {
  char byte = 0;
  CHECK_FAILS(read(ends[0], &byte, 1), EINTR);
  CHECK(handled == 1);
}

CASE(an_interrupted_call_shows_the_kernels_own_result) {
  handle(SIGUSR1, count, 0);
  CHECK(pipe(ends) == 0);
  const pid_t child = start_traced(read_until_interrupted, PTRACE_O_TRACESYSGOOD);
  // The first signal comes before the call sleeps, and is withheld. The second is passed on.
  for (int is_passed = 0; is_passed < 2; ++is_passed) {
    run_to_call(child, SYS_read);
    if (!is_passed) CHECK(kill(child, SIGUSR1) == 0);
    CHECK(ptrace(PTRACE_SYSCALL, child, 0, 0) == 0);
    if (is_passed) await_state(child, 'S'), CHECK(kill(child, SIGUSR1) == 0);
    EXPECT_STOP(child, CALL_STOP);
    CHECK((long)registers_of(child).rax == kRestartIfAsked);
    RUN_TO(child, PTRACE_SYSCALL, SIGUSR1);
    CHECK(info_of(child).si_pid == getpid() && registers_of(child).orig_rax == SYS_read);
  }
  CHECK(run_to_end(child, SIGUSR1) == 0);
}

static void sleep_in_three_ways(void) {
  const sigset_t none = {0};
  CHECK(write(ends[1], "", 1) == 1);
  CHECK_FAILS(syscall(SYS_nanosleep, &(struct timespec){1000, 0}, NULL), EINTR);
  change_mask(SIG_BLOCK, SIGUSR1);
  CHECK(write(ends[1], "", 1) == 1);
  CHECK_FAILS(sigsuspend(&none), EINTR);
  CHECK(handled == 2 && is_blocked(SIGUSR1));
  const int epoll = epoll_create1(0);
  CHECK(write(ends[1], "", 1) == 1);
  CHECK_FAILS(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1), EINTR);
}

// Attaches until that finds the child asleep in the call.
static long attach_in_call(pid_t child, unsigned number) {
  for (;; usleep(1000)) {
    await_state(child, 'S');
    CHECK(ptrace(PTRACE_ATTACH, child, 0, 0) == 0);
    EXPECT_STOP(child, SIGSTOP);
    const struct user_regs_struct registers = registers_of(child);
    if (registers.orig_rax == number) return (long)registers.rax;
    CHECK(ptrace(PTRACE_DETACH, child, 0, 0) == 0);
  }
}

CASE(attaching_leaves_a_sleeping_call_to_restart) {
  char byte = 0;
  handle(SIGUSR1, count, SA_RESTART);
  CHECK(pipe(ends) == 0);
  const pid_t child = start_child(sleep_in_three_ways);
  CHECK(read(ends[0], &byte, 1) == 1 && attach_in_call(child, SYS_nanosleep) == kRestartFromBlock);
  CHECK(ptrace(PTRACE_DETACH, child, 0, 0) == 0 &&
        attach_in_call(child, SYS_restart_syscall) == kRestartFromBlock);
  CHECK(ptrace(PTRACE_DETACH, child, 0, SIGUSR1) == 0);
  CHECK(read(ends[0], &byte, 1) == 1 && attach_in_call(child, SYS_rt_sigsuspend) == kRestartIfUnhandled);
  CHECK(ptrace(PTRACE_CONT, child, 0, 0) == 0 && kill(child, SIGUSR1) == 0);
  EXPECT_STOP(child, SIGUSR1);
  CHECK(ptrace(PTRACE_DETACH, child, 0, SIGUSR1) == 0);
  CHECK(read(ends[0], &byte, 1) == 1 && attach_in_call(child, SYS_epoll_wait) == -EINTR);
  CHECK(run_to_end(child, 0) == 0);
}

static void raise_many(void) {
  change_mask(SIG_BLOCK, SIGRTMIN);
  for (int i = 0; i < 20; ++i) CHECK(sigqueue(getpid(), SIGRTMIN, (union sigval){i}) == 0);
  change_mask(SIG_UNBLOCK, SIGRTMIN);
  CHECK(handled == 10 && raise(SIGCHLD) == 0 && raise(SIGSEGV) == 0 && raise(SIGUSR2) == 0);
}

CASE(a_tracer_passes_withholds_and_replaces_signals) {
  handle(SIGRTMIN, count, 0);
  const pid_t child = start_traced(raise_many, 0);
  CHECK(ptrace(PTRACE_CONT, child, 0, 0) == 0);
  for (int i = 0; i < 20; ++i) {
    EXPECT_STOP(child, SIGRTMIN);
    CHECK(info_of(child).si_int == i && ptrace(PTRACE_CONT, child, 0, i % 2 * SIGRTMIN) == 0);
  }
  EXPECT_STOP(child, SIGCHLD);
  CHECK(is_stop(run_to_end(child, SIGCHLD), SIGSEGV) && is_stop(run_to_end(child, 0), SIGUSR2));
  CHECK(run_to_end(child, SIGTERM) == SIGTERM);
}

static void write_to_bad_pointer(void) {
  int* volatile pointer = BAD_POINTER;
  *pointer = 1;
}

CASE(a_fault_repeats_until_the_tracer_lets_it_through) {
  const pid_t child = start_traced(write_to_bad_pointer, PTRACE_O_TRACEEXIT);
  for (int i = 0; i < 2; ++i) {
    RUN_TO(child, PTRACE_CONT, SIGSEGV);
    CHECK(info_of(child).si_addr == BAD_POINTER && info_of(child).si_code == SEGV_MAPERR);
  }
  const struct user_regs_struct at_fault = registers_of(child);
  CHECK((at_fault.eflags & kResumeFlag) != 0);
  CHECK(is_stop(run_to_end(child, SIGSEGV), EVENT(EXIT)) && message_of(child) == SIGSEGV);
  const struct user_regs_struct at_exit = registers_of(child);
  CHECK(at_exit.rip == at_fault.rip && at_exit.rax == at_fault.rax && (long)at_exit.orig_rax == -1);
  CHECK(run_to_end(child, 0) == SIGSEGV);
}

static void read_one_byte(void) { CHECK(read(ends[0], &(char){0}, 1) == 1); }

CASE(a_seized_thread_is_interrupted_and_listens_in_a_group_stop) {
  CHECK(pipe(ends) == 0);
  const pid_t child = start_child(read_one_byte);
  CHECK(ptrace(PTRACE_SEIZE, child, 0, PTRACE_O_EXITKILL) == 0 && waitpid(child, NULL, WNOHANG) == 0);
  RUN_TO(child, PTRACE_INTERRUPT, EVENT(STOP));
  CHECK(ptrace(PTRACE_CONT, child, 0, 0) == 0 && kill(child, SIGSTOP) == 0);
  EXPECT_STOP(child, SIGSTOP);
  CHECK(is_stop(run_to_end(child, SIGSTOP), PTRACE_EVENT_STOP << 8 | SIGSTOP));
  CHECK(ptrace(PTRACE_LISTEN, child, 0, 0) == 0 && write(ends[1], "", 1) == 1);
  CHECK(usleep(20000) == 0 && waitpid(child, NULL, WNOHANG) == 0 && kill(child, SIGCONT) == 0);
  EXPECT_STOP(child, EVENT(STOP));
  RUN_TO(child, PTRACE_CONT, SIGCONT);
  CHECK(run_to_end(child, SIGCONT) == 0);
}

CASE(a_group_stop_has_no_signal_and_outlasts_the_tracer) {
  CHECK(pipe(ends) == 0 && write(ends[1], "", 1) == 1);
  const pid_t child = start_traced(read_one_byte, 0);
  CHECK(is_stop(run_to_end(child, SIGSTOP), SIGSTOP));
  CHECK_FAILS(ptrace(PTRACE_GETSIGINFO, child, 0, &(siginfo_t){0}), EINVAL);
  CHECK(ptrace(PTRACE_DETACH, child, 0, 0) == 0);
  await_state(child, 'T');
  CHECK(kill(child, SIGCONT) == 0 && wait_for(child) == 0);
}

ROLE(exit_with_three) { _exit(3); }

static void execute(void) { execl(program, "x", "exit_with_three", NULL); }

static void* do_nothing(void* unused) { return unused; }

static void make_children(void) {
  pthread_t thread;
  change_mask(SIG_BLOCK, SIGCHLD);
  CHECK(wait_for(start_child(execute)) == 3 << 8);
  const pid_t child = vfork();
  if (child == 0) _exit(4);
  CHECK(wait_for(child) == 4 << 8);
  CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static pid_t take_child(pid_t parent, int event) {
  EXPECT_STOP(parent, event);
  const pid_t child = (pid_t)message_of(parent);
  EXPECT_STOP(child, SIGSTOP);
  CHECK(registers_of(child).rax == 0 && registers_of(child).rip == registers_of(parent).rip);
  CHECK(ptrace(PTRACE_CONT, parent, 0, 0) == 0);
  return child;
}

CASE(a_tracer_follows_forks_threads_and_programs) {
  const pid_t parent =
      start_traced(make_children, PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
                                      PTRACE_O_TRACEEXEC | PTRACE_O_TRACEVFORKDONE | PTRACE_O_TRACESYSGOOD);
  CHECK(ptrace(PTRACE_CONT, parent, 0, 0) == 0);
  pid_t child = take_child(parent, EVENT(FORK));
  run_to_call(child, SYS_execve);
  RUN_TO(child, PTRACE_SYSCALL, EVENT(EXEC));
  RUN_TO(child, PTRACE_SYSCALL, CALL_STOP);
  const struct user_regs_struct registers = registers_of(child);
  CHECK(registers.orig_rax == SYS_execve && registers.rax == 0 && registers.fs_base == 0);
  CHECK(ptrace(PTRACE_PEEKDATA, child, registers.rsp, 0) == 2 && run_to_end(child, 0) == 3 << 8);

  child = take_child(parent, EVENT(VFORK));
  CHECK(run_to_end(child, 0) == 4 << 8);
  EXPECT_STOP(parent, EVENT(VFORK_DONE));
  CHECK(ptrace(PTRACE_CONT, parent, 0, 0) == 0);
  CHECK(run_to_end(take_child(parent, EVENT(CLONE)), 0) == 0 && wait_for(parent) == 0);
}

static void* exit_thread(void* unused) { return syscall(SYS_exit, 3), unused; }

static void start_exiting_thread(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, exit_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

CASE(a_threads_first_and_last_stops_show_its_calls) {
  const pid_t leader = start_traced(start_exiting_thread, PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXIT);
  RUN_TO(leader, PTRACE_CONT, EVENT(CLONE));
  const pid_t thread = (pid_t)message_of(leader);
  EXPECT_STOP(thread, SIGSTOP);
  CHECK(registers_of(thread).orig_rax == registers_of(leader).orig_rax && registers_of(thread).rax == 0);
  RUN_TO(thread, PTRACE_CONT, EVENT(EXIT));
  const struct user_regs_struct registers = registers_of(thread);
  CHECK(registers.orig_rax == SYS_exit && registers.rdi == 3 && (long)registers.rax == -ENOSYS);
  CHECK(run_to_end(thread, 0) == 3 << 8 && ptrace(PTRACE_DETACH, leader, 0, 0) == 0 && wait_for(leader) == 0);
}

static void* execute_on_thread(void* unused) { return execute(), unused; }

static void start_executing_thread(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, execute_on_thread, NULL) == 0);
  pause();
}

CASE(a_thread_that_executes_takes_the_leaders_id) {
  const pid_t leader = start_traced(start_executing_thread, PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC);
  CHECK(ptrace(PTRACE_CONT, leader, 0, 0) == 0);
  const pid_t thread = take_child(leader, EVENT(CLONE));
  CHECK(ptrace(PTRACE_CONT, thread, 0, 0) == 0);
  EXPECT_STOP(leader, EVENT(EXEC));
  CHECK(message_of(leader) == (unsigned)thread && run_to_end(leader, 0) == 3 << 8);
}

CASE(a_program_starts_under_a_tracer_after_vfork) {
  const pid_t child = vfork();
  if (child == 0) _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) != 0 || (execute(), 1));
  siginfo_t info;
  CHECK(waitid(P_PID, child, &info, WSTOPPED | WNOWAIT) == 0 && info.si_code == CLD_TRAPPED);
  CHECK(info.si_status == SIGTRAP && is_stop(wait_for(child), SIGTRAP));
  CHECK(ptrace(PTRACE_PEEKDATA, child, registers_of(child).rsp, 0) == 2 && run_to_end(child, 0) == 3 << 8);
}

ROLE(sleep_for_ever) { pause(); }

CASE(attaching_works_while_a_program_starts) {
  for (int round = 0; round < 5; ++round) {
    const pid_t child = vfork();
    if (child == 0) _exit(execl(program, "x", "sleep_for_ever", NULL));
    CHECK(ptrace(PTRACE_SEIZE, child, 0, PTRACE_O_EXITKILL) == 0);
    RUN_TO(child, PTRACE_INTERRUPT, EVENT(STOP));
    CHECK(registers_of(child).cs == 0x33 && ptrace(PTRACE_DETACH, child, 0, 0) == 0);
    CHECK(kill(child, SIGTERM) == 0 && wait_for(child) == SIGTERM);
  }
}

static void trace_parent_and_die(void) {
  CHECK(read(ends[0], &(char){0}, 1) == 1 && ptrace(PTRACE_ATTACH, getppid(), 0, 0) == 0);
  EXPECT_STOP(getppid(), SIGSTOP);
  RUN_TO(getppid(), PTRACE_SYSCALL, SIGTRAP);
}

CASE(a_tracee_goes_on_when_its_tracer_dies) {
  CHECK(pipe(ends) == 0);
  const pid_t tracer = start_child(trace_parent_and_die);
  prctl(PR_SET_PTRACER, tracer);
  CHECK(write(ends[1], "", 1) == 1 && wait_for(tracer) == 0);
  handle(SIGTRAP, count, 0);
  __asm__ volatile("int3" ::: "memory");
  CHECK(handled == 1);
}

static void* wait_on_thread(void* child) { return (void*)(long)wait_for(*(pid_t*)child); }

static void raise_and_exit(void) { _exit(raise(SIGUSR1) + 6); }

CASE(another_thread_of_the_tracer_may_wait) {
  pid_t child = start_traced(raise_and_exit, 0);
  pthread_t waiter;
  void* status = NULL;
  CHECK(pthread_create(&waiter, NULL, wait_on_thread, &child) == 0 && ptrace(PTRACE_CONT, child, 0, 0) == 0);
  CHECK(pthread_join(waiter, &status) == 0 && is_stop((int)(long)status, SIGUSR1));
  CHECK(run_to_end(child, 0) == 6 << 8);
}

// Each write to the page makes the loader take a fault of its own.
static void rewrite_code_and_answer(void) {
  unsigned char* code = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC);
  for (int i = 0; i < 3; ++i) {
    memcpy(code, (unsigned char[]){0xb8, i, 0, 0, 0, 0xc3}, 6);
    CHECK(((int (*)(void))code)() == i);
  }
  CHECK(write(ends[1], "", 1) == 1);
}

CASE(a_tracee_runs_while_its_tracer_waits_for_something_else) {
  CHECK(pipe(ends) == 0);
  for (int polls = 0; polls < 2; ++polls) {
    const pid_t child = start_traced(rewrite_code_and_answer, 0);
    CHECK(ptrace(PTRACE_CONT, child, 0, 0) == 0);
    if (polls) CHECK(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1) == 1);
    CHECK(read(ends[0], &(char){0}, 1) == 1 && wait_for(child) == 0);
  }
}
