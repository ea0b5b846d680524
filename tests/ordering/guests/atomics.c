// Atomic accesses in a threaded process.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

typedef struct {
  _Alignas(16) uint64_t low;
  uint64_t high;
} Pair;

static volatile Pair shared;
static volatile int finished;
static const Pair constant = {3, 4};

// As compilers and libatomic write them.
static Pair load_by_lanes(const volatile Pair* from) {
  Pair pair;
  __asm__ volatile("vmovdqa %2, %%xmm0; vmovq %%xmm0, %0; vpextrq $1, %%xmm0, %1"
                   : "=r"(pair.low), "=r"(pair.high)
                   : "m"(*from)
                   : "xmm0");
  return pair;
}

static Pair load_by_copy(const volatile Pair* from) {
  static Pair pair;
  __asm__ volatile("movaps %1, %%xmm0; movaps %%xmm0, %0" : "=m"(pair) : "m"(*from) : "xmm0");
  return pair;
}

static void store(volatile Pair* to, uint64_t both) {
  __asm__ volatile("vmovq %1, %%xmm0; vpunpcklqdq %%xmm0, %%xmm0, %%xmm0; vmovdqa %%xmm0, %0"
                   : "=m"(*to)
                   : "r"(both)
                   : "xmm0");
}

static void* count_up(void* unused) {
  for (uint64_t count = 0; !finished; ++count) store(&shared, count);
  return unused;
}

static void tear(void) {
  int torn = 0;
  while (shared.low == 0) continue;
  for (int i = 0; i < 4000000; ++i) {
    const Pair pair = i % 2 ? load_by_lanes(&shared) : load_by_copy(&shared);
    torn += pair.low != pair.high;
  }
  printf("%d torn\n", torn);
}

// For errata_test: the C library happens to have no multiply-accumulate directly after an access.
__asm__(
    ".text; .type accumulate, @function; accumulate: .cfi_startproc\n"
    "mov %rcx, (%rdi); imul %rsi, %rax; add %rdx, %rax; xor %ecx, %ecx; ret; .cfi_endproc");

static sigjmp_buf resume;

static void report(int signal, siginfo_t* info, void* context) {
  (void)info;
  printf("signal %d, write %lld\n", signal, ((ucontext_t*)context)->uc_mcontext.gregs[REG_ERR] >> 1 & 1);
  siglongjmp(resume, 1);
}

static void read_only(void) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = report, .sa_flags = SA_SIGINFO}, NULL);
  Pair* volatile target = (Pair*)&constant;
  printf("%lu %lu\n", load_by_lanes(target).low, load_by_copy(target).high);
  if (!sigsetjmp(resume, 1)) __sync_val_compare_and_swap(&target->low, 9, 9);
  if (!sigsetjmp(resume, 1)) store(target, 1);
  target = (Pair*)4096;
  if (!sigsetjmp(resume, 1)) load_by_lanes(target);
  if (!sigsetjmp(resume, 1)) store(target, 1);
}

int main(int count, char** arguments) {
  pthread_t writer;
  if (count != 2 || pthread_create(&writer, NULL, count_up, NULL) != 0) return 1;
  strcmp(arguments[1], "tear") == 0 ? tear() : read_only();
  finished = 1;
  return pthread_join(writer, NULL);
}
