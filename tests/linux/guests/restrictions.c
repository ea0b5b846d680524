// Guests under PR_SET_MDWE, and under a tight RLIMIT_AS.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "tests/linux/guests/signal_tools.h"

enum { kSetMdwe = 65, kGetMdwe, kAllAccess = PROT_READ | PROT_WRITE | PROT_EXEC, kMiB = 1 << 20 };

static volatile int ticks;

static void count_tick(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  ++ticks;
}

// In threaded code, its misaligned accesses are replaced.
static void* compute_until_interrupted(void* unused) {
  char text[40] __attribute__((aligned(16)));
  for (const int first = ticks; ticks < first + 20;) {
    snprintf(text + 9, 30, "%08d", 1234567);
    CHECK(*(volatile uint64_t*)(text + 9) == 0x3736353433323130);
  }
  return unused;
}

// As a JIT does that keeps the two apart.
static unsigned char* writable;
static int (*executable)(void);

static void make_two_views(void) {
  const int file = memfd_create("code", 0);
  CHECK(ftruncate(file, 16 * kPage) == 0);
  writable = mmap(NULL, 16 * kPage, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  executable = mmap(NULL, 16 * kPage, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
  CHECK(writable != MAP_FAILED && executable != MAP_FAILED && close(file) == 0);
}

static void change_code(void) {
  for (int value = 1; value < 4; ++value) {
    memcpy(writable, (unsigned char[]){0xb8, value, 0, 0, 0, 0xc3}, 6);
    CHECK(executable() == value);
  }
}

static void change_other_code(void) {
  make_two_views();
  change_code();
}

ROLE(live_under_mdwe) {
  CHECK(prctl(kGetMdwe, 0, 0, 0, 0) == 1);
  CHECK_FAILS(prctl(kSetMdwe, 0, 0, 0, 0), EPERM);
  CHECK_FAILS(mmap(NULL, kPage, kAllAccess, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), EACCES);
  CHECK_FAILS(mprotect(map_pages(1, PROT_READ), kPage, PROT_READ | PROT_EXEC), EACCES);
  CHECK_FAILS(mprotect((void*)((uintptr_t)"constant" & -kPage), kPage, PROT_READ | PROT_EXEC), EACCES);
  change_other_code();
  CHECK(status_of(change_other_code) == 0);
  change_code();

  handle(SIGALRM, count_tick, 0);
  tick_every(20000);
  pthread_t thread;
  compute_until_interrupted(NULL);
  CHECK(pthread_create(&thread, NULL, compute_until_interrupted, NULL) == 0);
  compute_until_interrupted(NULL);
  CHECK(pthread_join(thread, NULL) == 0);
  tick_every(0);
}

CASE(mdwe_binds_the_guest_but_leaves_it_running) {
  if (kernel_is_before(6, 3)) return;
  change_other_code();
  CHECK(prctl(kSetMdwe, 1, 0, 0, 0) == 0);
  change_code();
  live_under_mdwe();
  CHECK(execl(program, program, "live_under_mdwe", NULL) == 0);
}

static int use_stack(int kibibytes) {
  volatile char frame[1024];
  frame[0] = 1;
  return kibibytes == 0 ? 0 : use_stack(kibibytes - 1) + frame[0];
}

ROLE(fill_address_space) {
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_AS, &limit) == 0);
  void* blocks[64];
  size_t count = 0;
  while ((blocks[count] = mmap(NULL, kMiB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) != MAP_FAILED)
    ++count;
  dprintf(STDOUT_FILENO, "%zu of %lu MiB are free\n", count, limit.rlim_cur / kMiB);
  CHECK(count + 16 >= limit.rlim_cur / kMiB);
  for (int i = 0; i < 3; ++i) CHECK(munmap(blocks[i], kMiB) == 0);
  CHECK(use_stack(1024) == 1024);
}

static void start_under(rlim_t limit) {
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
  CHECK(execl(program, program, "fill_address_space", NULL) == 0);
}

static void start_with_little(void) { start_under(24 * kMiB); }
static void start_with_more(void) { start_under(60 * kMiB); }

CASE(a_tight_address_limit_is_mostly_the_guests) {
  CHECK(status_of(start_with_little) == 0 && status_of(start_with_more) == 0);
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){60 * kMiB, 60 * kMiB}) == 0 && sbrk(40 * kMiB) != (void*)-1);
}
