// An i386 thread's segments, signal frames and robust futexes.
#include <asm/ldt.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <xmmintrin.h>

#include "tests/linux/guests/signal_tools.h"

static uint32_t words[2] = {41, 42};

static uint32_t load_through_fs(void) {
  uint32_t word = 0;
  __asm__ volatile("mov %%fs:0, %0" : "=r"(word) : : "memory");
  return word;
}

static void set_fs(unsigned selector) { __asm__ volatile("mov %0, %%fs" : : "r"(selector) : "memory"); }

static struct user_desc segment_at(unsigned index, const void* base) {
  return (struct user_desc){index, (uintptr_t)base, 0xfffff, .seg_32bit = 1, .limit_in_pages = 1, .useable = 1};
}

CASE(a_thread_has_three_segments) {
  struct user_desc wanted = segment_at(-1, words);
  CHECK(syscall(SYS_set_thread_area, &wanted) == 0 && wanted.entry_number == 13);
  set_fs(13 << 3 | 3);
  CHECK(load_through_fs() == 41);
  wanted.base_addr += 4;
  CHECK(syscall(SYS_set_thread_area, &wanted) == 0 && load_through_fs() == 42);
  struct user_desc found = {.entry_number = 13};
  CHECK(syscall(SYS_get_thread_area, &found) == 0 && memcmp(&found, &wanted, sizeof found) == 0);
  found.entry_number = 14;
  CHECK(syscall(SYS_get_thread_area, &found) == 0 && found.seg_not_present && found.read_exec_only);

  wanted = segment_at(-1, words);
  CHECK(syscall(SYS_set_thread_area, &wanted) == 0 && wanted.entry_number == 14);
  wanted = segment_at(-1, words);
  CHECK_FAILS(syscall(SYS_set_thread_area, &wanted), ESRCH);
  wanted = segment_at(11, words);
  CHECK_FAILS(syscall(SYS_set_thread_area, &wanted), EINVAL);
  CHECK(syscall(SYS_set_thread_area, &(struct user_desc){.entry_number = 13}) == 0);
  unsigned selector = 1;
  __asm__ volatile("mov %%fs, %0" : "=r"(selector));
  CHECK((uint16_t)selector == 0);
}

static void use_inherited_table(void) {
  set_fs(5 << 3 | 7);
  CHECK(load_through_fs() == 42);
}

CASE(the_local_table_is_written_and_read) {
  uint64_t table[7];
  CHECK(syscall(SYS_modify_ldt, 0, table, sizeof table) == 0);
  struct user_desc wanted = segment_at(5, words + 1);
  CHECK(syscall(SYS_modify_ldt, 0x11, &wanted, sizeof wanted) == 0 && status_of(use_inherited_table) == 0);
  CHECK(syscall(SYS_modify_ldt, 0, table, sizeof table) == sizeof table && table[4] == 0 && table[6] == 0);
  CHECK((table[5] & 0x00ffff000000ffff) == 0x00dff3000000ffff);
  wanted.entry_number = 8192;
  CHECK_FAILS(syscall(SYS_modify_ldt, 0x11, &wanted, sizeof wanted), EINVAL);
}

static void edit(struct sigcontext* saved) {
  struct _fpstate* unit = saved->fpstate;
  uint32_t* image = (uint32_t*)unit + 28;
  CHECK(saved->cs == 0x23 && saved->ss == 0x2b && saved->ds == 0x2b && saved->gs == 0x63 && saved->fs == 0);
  CHECK(saved->ebx == 3 && saved->esi == 6 && saved->trapno == 6 && (saved->eflags & 0x400));
  CHECK((uintptr_t)image % 64 == 0 && unit->magic == 0 && image[464 / 4] == FP_XSTATE_MAGIC1);
  CHECK(image[image[480 / 4] / 4] == FP_XSTATE_MAGIC2 && image[468 / 4] == image[480 / 4] + 116);
  CHECK(_mm_getcsr() == 0x1f80 && (unit->mxcsr & _MM_ROUND_MASK) == _MM_ROUND_DOWN);
  CHECK(unit->_xmm[3].element[0] == 1 && unit->_st[0].exponent == 0x3fff && (unit->tag & 0xffff) == 0x3fff);
  unit->_xmm[3].element[1] = 22;
  image[(576 + 3 * 16) / 4 + 1] = 66;
  unit->_st[0].exponent += 3;
  saved->eip += 2;
  saved->eax = -EFAULT;
  saved->eflags |= 1;
  saved->fs = 13 << 3 | 3;
}

static void edit_new_frame(int number, siginfo_t* info, void* context) {
  CHECK(number == SIGILL && info->si_code == ILL_ILLOPN && (uintptr_t)__builtin_frame_address(0) % 16 == 8);
  edit((struct sigcontext*)&((ucontext_t*)context)->uc_mcontext);
  sigaddset(&((ucontext_t*)context)->uc_sigmask, SIGHUP);
}

// The context follows the argument.
static void edit_old_frame(int number) {
  struct sigcontext* saved = (struct sigcontext*)((char*)__builtin_frame_address(0) + 12);
  __asm__("" : "+r"(saved));
  CHECK(number == SIGILL);
  edit(saved);
  saved->oldmask |= 1 << (SIGHUP - 1);
}

static void check_edits(void) {
  struct user_desc segment = segment_at(13, words);
  CHECK(syscall(SYS_set_thread_area, &segment) == 0);
  _MM_SET_ROUNDING_MODE(_MM_ROUND_DOWN);
  change_mask(SIG_BLOCK, SIGRTMAX);
  uint32_t lanes[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  long eax = 0;
  int from_x87 = 0;
  char carry = 0;
  __asm__ volatile("vmovdqu %0, %%ymm3; fld1; std; clc; ud2; cld; setc %3; fistpl %2; vmovdqu %%ymm3, %0"
                   : "+m"(lanes), "+a"(eax), "=m"(from_x87), "=m"(carry)
                   : "b"(3), "S"(6)
                   : "xmm3", "memory");
  CHECK(memcmp(lanes, (uint32_t[]){1, 22, 3, 4, 5, 66, 7, 8}, sizeof lanes) == 0);
  CHECK(eax == -EFAULT && from_x87 == 8 && carry == 1 && load_through_fs() == 41);
  CHECK(_MM_GET_ROUNDING_MODE() == _MM_ROUND_DOWN && is_blocked(SIGHUP) && is_blocked(SIGRTMAX));
}

CASE(rt_sigreturn_honours_every_edit) {
  handle(SIGILL, edit_new_frame, 0);
  check_edits();
}

CASE(sigreturn_honours_every_edit) {
  signal(SIGILL, edit_old_frame);
  check_edits();
}

static volatile int count;
static void* volatile caller;

static void look_for_caller(int number) {
  (void)number;
  void* frames[16];
  for (int i = backtrace(frames, 16); i-- > 0;) count += frames[i] == caller;
}

CASE(the_first_signal_calls_work) {
  caller = __builtin_return_address(0);
  CHECK(syscall(SYS_signal, SIGUSR1, look_for_caller) == (long)SIG_DFL && raise(SIGUSR1) == 0 && count == 1);
  uintptr_t old[4];
  CHECK(syscall(SYS_sigaction, SIGUSR1, (uintptr_t[]){(uintptr_t)look_for_caller, 1, SA_RESTART, 0}, old) == 0);
  CHECK(old[0] == (uintptr_t)SIG_DFL && syscall(SYS_sigaction, SIGUSR1, NULL, old) == 0);
  CHECK(old[1] == 1 && old[2] == SA_RESTART);
  const uint32_t mask = 1 << (SIGUSR1 - 1);
  uint32_t pending = 0;
  change_mask(SIG_BLOCK, SIGRTMAX);
  CHECK(syscall(SYS_sigprocmask, SIG_SETMASK, &mask, NULL) == 0 && is_blocked(SIGRTMAX));
  CHECK(raise(SIGUSR1) == 0 && syscall(SYS_sigpending, &pending) == 0 && pending == mask);
  CHECK_FAILS(syscall(SYS_sigsuspend, 0, 0, 0), EINTR);
  CHECK(count == 2);
}

CASE(the_vdso_makes_system_calls) {
  long result = SYS_getpid;
  __asm__ volatile("call *%1" : "+a"(result) : "r"(getauxval(AT_SYSINFO)));
  CHECK(result == getpid());
}

static pthread_mutex_t* mutex;

static void* lock_and_leave(void* unused) {
  CHECK(pthread_mutex_lock(mutex) == 0);
  count = 1;
  usleep(20000);
  return unused;
}

static void lock_and_exit(void) { CHECK(pthread_mutex_lock(mutex) == 0); }

static void recover(void) {
  CHECK(pthread_mutex_lock(mutex) == EOWNERDEAD && pthread_mutex_consistent(mutex) == 0);
  CHECK(pthread_mutex_unlock(mutex) == 0);
}

CASE(a_robust_mutex_outlives_its_owner) {
  mutex = mmap(NULL, kPage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  CHECK(pthread_mutex_init(mutex, &attributes) == 0 && status_of(lock_and_exit) == 0);
  recover();
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, lock_and_leave, NULL) == 0);
  while (count == 0) sched_yield();
  recover();
}
