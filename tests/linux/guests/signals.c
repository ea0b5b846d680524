// Signals that are sent: masks, stacks, restarts and queues.
#include <execinfo.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "tests/linux/guests/signal_tools.h"

static volatile int count;
static volatile long log_of_values;
static sigset_t mask_in_handler;

static void note(int number, siginfo_t* info, void* context) {
  (void)context;
  CHECK(info->si_signo == number);
  sigprocmask(SIG_BLOCK, NULL, &mask_in_handler);
  if (info->si_code == SI_QUEUE) log_of_values = log_of_values * 10 + info->si_value.sival_int;
  ++count;
}

CASE(a_blocked_signal_waits) {
  const int numbers[] = {SIGUSR1, SIGSEGV, SIGBUS, SIGTRAP, SIGHUP, SIGRTMIN};
  for (int i = 0; i < 6; ++i) {
    const int number = numbers[i];
    handle(number, note, 0);
    change_mask(SIG_BLOCK, number);
    kill(getpid(), number);
    sigset_t pending;
    CHECK(count == i && sigpending(&pending) == 0 && sigismember(&pending, number) && is_blocked(number));
    change_mask(SIG_UNBLOCK, number);
    CHECK(count == i + 1 && sigismember(&mask_in_handler, number) && !is_blocked(number));

    change_mask(SIG_BLOCK, number);
    raise(number);
    const sigset_t wanted = only(number);
    siginfo_t info;
    CHECK(sigwaitinfo(&wanted, &info) == number && info.si_pid == getpid());
    raise(number);
    signal(number, SIG_IGN);
    handle(number, note, 0);
    change_mask(SIG_UNBLOCK, number);
    CHECK(count == i + 1);
  }
}

CASE(sigaction_keeps_and_obeys_its_flags) {
  struct sigaction action = {.sa_sigaction = note, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESETHAND}, old;
  action.sa_mask = only(SIGHUP);
  sigaddset(&action.sa_mask, SIGKILL);
  CHECK(sigaction(SIGUSR1, &action, &old) == 0 && old.sa_handler == SIG_DFL);
  CHECK(sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_sigaction == note && (old.sa_flags & SA_NODEFER));
  CHECK(sigismember(&old.sa_mask, SIGHUP) && !sigismember(&old.sa_mask, SIGKILL));
  raise(SIGUSR1);
  CHECK(count == 1 && sigismember(&mask_in_handler, SIGHUP) && !sigismember(&mask_in_handler, SIGUSR1));
  CHECK(sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
  CHECK_FAILS(sigaction(SIGKILL, &action, NULL), EINVAL);
  CHECK_FAILS(syscall(SYS_rt_sigaction, 65, NULL, &old, 8), EINVAL);
  CHECK_FAILS(syscall(SYS_rt_sigprocmask, 9, &action.sa_mask, NULL, 8), EINVAL);
}

CASE(real_time_signals_queue_in_order) {
  handle(SIGRTMIN, note, 0);
  change_mask(SIG_BLOCK, SIGRTMIN);
  for (int i = 1; i <= 5; ++i) CHECK(sigqueue(getpid(), SIGRTMIN, (union sigval){i}) == 0);
  change_mask(SIG_UNBLOCK, SIGRTMIN);
  CHECK(log_of_values == 12345);
}

static void nest(int number, siginfo_t* info, void* context) {
  (void)info, (void)context;
  if (++count < 20) raise(number);
  CHECK(count == 20);
}

CASE(handlers_nest) {
  handle(SIGUSR1, nest, SA_NODEFER);
  raise(SIGUSR1);
  CHECK(count == 20);
}

static int ends[2];

static void feed_on_third(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  if (++count == 3) CHECK(write(ends[1], "x", 1) == 1);
}

CASE(calls_restart_only_with_sa_restart) {
  char byte;
  CHECK(pipe(ends) == 0);
  handle(SIGALRM, feed_on_third, SA_RESTART);
  tick_every(20000);
  CHECK(read(ends[0], &byte, 1) == 1 && count >= 3);
  CHECK_FAILS(poll(NULL, 0, -1), EINTR);
  CHECK_FAILS(syscall(SYS_pause), EINTR);
  struct timespec left;
  CHECK_FAILS(nanosleep(&(struct timespec){100, 0}, &left), EINTR);
  CHECK(left.tv_sec > 0);
  handle(SIGALRM, feed_on_third, 0);
  CHECK_FAILS(read(ends[0], &byte, 1), EINTR);
}

CASE(a_wait_delivers_under_its_own_mask) {
  const sigset_t during = only(SIGHUP);
  const int epoll = epoll_create1(0);
  struct epoll_event event;
  for (int i = 0; i < 8; ++i) {
    const int number = i < 4 ? SIGUSR1 : SIGBUS;
    handle(number, note, SA_RESTART);
    change_mask(SIG_SETMASK, number);
    raise(number);
    if (i % 4 == 0) CHECK_FAILS(sigsuspend(&during), EINTR);
    if (i % 4 == 1) CHECK_FAILS(ppoll(NULL, 0, NULL, &during), EINTR);
    if (i % 4 == 2) CHECK_FAILS(pselect(0, NULL, NULL, NULL, NULL, &during), EINTR);
    if (i % 4 == 3) CHECK_FAILS(epoll_pwait(epoll, &event, 1, -1, &during), EINTR);
    CHECK(count == i + 1 && sigismember(&mask_in_handler, SIGHUP));
    CHECK(is_blocked(number) && !is_blocked(SIGHUP));
  }
}

static stack_t alternate;
static volatile int expected_status;

static void check_stack(int number, siginfo_t* info, void* context) {
  (void)number, (void)info;
  stack_t now;
  CHECK((size_t)((char*)&now - (char*)alternate.ss_sp) < alternate.ss_size);
  CHECK(((ucontext_t*)context)->uc_stack.ss_sp == alternate.ss_sp);
  CHECK(sigaltstack(NULL, &now) == 0 && now.ss_flags == expected_status);
  if (expected_status == SS_ONSTACK) CHECK_FAILS(sigaltstack(&alternate, NULL), EPERM);
  ++count;
}

CASE(handlers_use_the_alternate_stack) {
  const int auto_disarm = (int)(1U << 31);
  stack_t old;
  alternate = (stack_t){map_pages(16, PROT_READ | PROT_WRITE), 0, 100};
  CHECK_FAILS(syscall(SYS_sigaltstack, &alternate, NULL), ENOMEM);
  alternate.ss_size = 16 * kPage;
  CHECK(sigaltstack(&alternate, &old) == 0 && old.ss_flags == SS_DISABLE);
  handle(SIGUSR1, check_stack, SA_ONSTACK);
  expected_status = SS_ONSTACK;
  raise(SIGUSR1);
  alternate.ss_flags = auto_disarm;
  expected_status = SS_DISABLE;
  CHECK(sigaltstack(&alternate, NULL) == 0 && raise(SIGUSR1) == 0 && count == 2);
  CHECK(sigaltstack(NULL, &old) == 0 && old.ss_flags == auto_disarm && old.ss_size == alternate.ss_size);
}

static uint64_t churn(uint64_t rounds) {
  uint64_t a = 1, b = 2;
  double x = 1;
  for (uint64_t i = 0; i < rounds; ++i) {
    a = a * 6364136223846793005 + b + (a < b);
    b ^= a >> 7;
    x = x * 0.5 + (double)(a & 255);
    __asm__ volatile("" : "+r"(a));
  }
  return a + b + (uint64_t)x;
}

static void spoil_registers(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  log_of_values = (long)churn(++count % 8 + 1);
}

CASE(interruptions_leave_a_computation_unchanged) {
  const uint64_t expected = churn(100000);
  handle(SIGALRM, spoil_registers, 0);
  tick_every(500);
  while (count < 200) CHECK(churn(100000) == expected);
}

static void release_loop(int number, siginfo_t* info, void* context) {
  (void)number, (void)info;
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  if (registers[kBx] == 0x5151) registers[kBx] = 0;
}

CASE(a_handler_edits_a_loop_that_makes_no_call) {
  handle(SIGALRM, release_loop, 0);
  tick_every(1000);
  __asm__ volatile("mov $0x5151, %%ebx; 1: inc %%eax; test %%ebx, %%ebx; jnz 1b" ::: "eax", "ebx");
}

static sigjmp_buf escape;

static void leave(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  siglongjmp(escape, 1);
}

CASE(handlers_need_not_return) {
  handle(SIGUSR1, leave, 0);
  sigsetjmp(escape, 1);
  if (++count < 5000) raise(SIGUSR1);
  CHECK(count == 5000);
}

static void* volatile caller;

static void look_for_caller(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  void* frames[16];
  for (int i = backtrace(frames, 16); i-- > 0;) count += frames[i] == caller;
}

CASE(unwinding_passes_through_a_handler) {
  caller = __builtin_return_address(0);
  handle(SIGUSR1, look_for_caller, 0);
  raise(SIGUSR1);
  CHECK(count == 1);
}

static void* sleep_for_ever(void* unused) {
  for (;;) pause();
  return unused;
}

CASE(a_sleeping_thread_is_signalled_and_cancelled) {
  handle(SIGUSR1, note, 0);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, sleep_for_ever, NULL) == 0);
  change_mask(SIG_BLOCK, SIGUSR1);
  for (int i = 0; i < 100; ++i) {
    CHECK((i % 2 ? pthread_kill(thread, SIGUSR1) : kill(getpid(), SIGUSR1)) == 0);
    while (count == i) sched_yield();
  }
  void* result;
  CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

static int fatal_signal;
static void send_fatal_signal(void) { raise(fatal_signal); }

CASE(default_actions_give_the_right_status) {
  const int numbers[] = {SIGTERM, SIGKILL, SIGABRT, SIGSEGV, SIGBUS, SIGTRAP, SIGPIPE};
  for (int i = 0; i < 7; ++i) {
    fatal_signal = numbers[i];
    CHECK(WTERMSIG(status_of(send_fatal_signal)) == fatal_signal);
  }
  fatal_signal = SIGWINCH;
  CHECK(status_of(send_fatal_signal) == 0);
}

static int handlers_settled;
static void note_nothing(int signal) { (void)signal; }

static void* raise_often(void* unused) {
  while (!__atomic_load_n(&handlers_settled, __ATOMIC_RELAXED)) raise(SIGUSR1);
  return unused;
}

CASE(handler_changed_during_delivery) {
  signal(SIGUSR1, note_nothing);
  pthread_t other;
  CHECK(pthread_create(&other, NULL, raise_often, NULL) == 0);
  for (int i = 0; i < 50000; ++i)
    CHECK(signal(SIGUSR1, SIG_IGN) == note_nothing && signal(SIGUSR1, note_nothing) == SIG_IGN);
  __atomic_store_n(&handlers_settled, 1, __ATOMIC_RELAXED);
  CHECK(pthread_join(other, NULL) == 0);
}
