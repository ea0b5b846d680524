#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>

#include "tests/runtime/guests/cases.h"

static long (*volatile descend_pointer)(long);
static long descend(long depth) { return depth == 0 ? 0 : (descend_pointer(depth - 1) * 3) % 1000003 + 1; }

CASE(deep_recursion) {
  descend_pointer = descend;
  printf("%ld\n", descend(100000));
}

static jmp_buf landing;
static long leap(long depth) {
  if (depth == 0) longjmp(landing, 1);
  return descend_pointer(depth - 1) + depth;
}

CASE(unbalanced_returns) {
  descend_pointer = leap;
  static volatile int leaps;
  if (setjmp(landing) != 0) ++leaps;
  if (leaps < 20000) leap(10);
  printf("%d\n", leaps);
}

static ucontext_t contexts[2];
static int turns;
static void coroutine(void) {
  for (;; ++turns) swapcontext(&contexts[1], &contexts[0]);
}

CASE(coroutines) {
  getcontext(&contexts[1]);
  contexts[1].uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
  makecontext(&contexts[1], coroutine, 0);
  for (int i = 0; i <= 1000; ++i) swapcontext(&contexts[0], &contexts[1]);
  EXPECT(turns == 1000);
}

// A function with a call keeps its return pair on the stack, and one without does not. This jumps between them.
int bounce(int rounds);
__asm__(
    ".text; .type bounce, @function; bounce: .cfi_startproc; xor %eax, %eax; call 3f;"
    "lea 1f(%rip), %rsi; lea 2f(%rip), %rdx;"
    "1: dec %edi; js 4f; jmp *%rdx; 4: ret; .cfi_endproc; .size bounce, . - bounce;"
    "2: .cfi_startproc; add $3, %eax; jmp *%rsi; .cfi_endproc; 3: .cfi_startproc; ret; .cfi_endproc");

CASE(entries_of_the_other_kind) { EXPECT(bounce(100000) == 300000); }

// A switch after a subtraction: most cases set the flags anew, and one returns the borrow.
int borrow_in_case(long which, unsigned a, unsigned b);
__asm__(
    ".text; .type borrow_in_case, @function; borrow_in_case: .cfi_startproc; call 3f;"
    "lea 1f(%rip), %rcx; lea 2f(%rip), %rax; test %edi, %edi; cmovne %rax, %rcx; sub %edx, %esi; jmp *%rcx;"
    "1: .rept 9; xor %eax, %eax; ret; .endr; 2: mov $0, %eax; adc $4, %eax; ret; .cfi_endproc;"
    ".size borrow_in_case, . - borrow_in_case; 3: .cfi_startproc; ret; .cfi_endproc");

CASE(flags_through_a_switch) {
  for (unsigned i = 0; i < 60; ++i)
    EXPECT(borrow_in_case(i % 2, i % 3, 1) == (i % 2 == 0 ? 0 : 4 + (i % 3 == 0)));
}

// Functions 4 KiB apart, which any hash of the low bits puts in few slots.
extern uint8_t targets[];
__asm__(
    ".text; .p2align 12; targets: .set n, 0; .rept 200; mov $n, %eax; ret; .p2align 12; .set n, n + 1; .endr");

CASE(many_targets) {
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 200; ++i) EXPECT(((int (*)(void))(targets + (kPage * i)))() == i);
  }
}

static volatile int ticks;
static void tick(int number) { ticks += number != 0; }

// Integer, vector and x87 work with calls of every kind, so that signals land in stubs and helpers too.
__attribute__((noinline)) static uint64_t churn(void) {
  uint64_t hash = 1;
  double sum = 0;
  long double product = 1;
  char text[40];
  for (int i = 0; i < 3000; ++i) {
    hash = ((hash << 7 | hash >> 57) + (hash < 1UL << 63) + descend_pointer(i % 4)) * 0x9e3779b97f4a7c15;
    sum = (sum * 0.5) + (double)(hash >> 40);
    product = (product * 0.75L) + (i & 7);
    if (i % 64 == 0) hash += snprintf(text, sizeof text, "%lx", hash) + strlen(text) + (getppid() == 0);
  }
  return hash + (uint64_t)sum + (uint64_t)(product * 1e9L);
}

CASE(timer_storm) {
  descend_pointer = descend;
  const uint64_t expected = churn();
  signal(SIGALRM, tick);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
  while (ticks < 1000) EXPECT(churn() == expected);
}

static void set_r12(int number, siginfo_t* info, void* context) {
  (void)number, (void)info;
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_R12] = 1;
}

CASE(edit_interrupted_loop) {
  sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = set_r12, .sa_flags = SA_SIGINFO}, NULL);
  __asm__ volatile("" ::: "r12");
  for (int i = 0; i < 10; ++i) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    uint64_t left = 0;
    uint64_t right = 0;
    __asm__ volatile("xor %%r12d, %%r12d; 1: add $3, %0; lea 3(%1), %1; test %%r12, %%r12; jz 1b"
                     : "+r"(left), "+r"(right)
                     :
                     : "r12", "cc");
    EXPECT(left == right);
  }
  // The C library's way out uses r12 too.
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static greg_t at_fault[NGREG];
static void skip_two_bytes(int number, siginfo_t* info, void* context) {
  (void)number, (void)info;
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  memcpy(at_fault, registers, sizeof at_fault);
  registers[REG_RIP] += 2;
}

// The two pushes may become one instruction, of which only the second half faults.
CASE(fault_in_fused_pair) {
  const stack_t alternate = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
  sigaltstack(&alternate, NULL);
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = skip_two_bytes, .sa_flags = SA_SIGINFO | SA_ONSTACK},
            NULL);
  uint8_t* edge = map_fresh(NULL, 2 << 16, kReadWrite, 0) + (1 << 16);
  EXPECT(mprotect(edge - (1 << 16), 1 << 16, PROT_NONE) == 0);
  greg_t second = 0;
  __asm__ volatile(
      "mov %%rsp, %%rbx; lea 8(%1), %%rsp; mov $77, %%r8d; push %%r8; 1: push %%r9; mov %%rbx, %%rsp;"
      "lea 1b(%%rip), %0"
      : "=r"(second)
      : "r"(edge)
      : "rbx", "r8", "memory");
  EXPECT(at_fault[REG_RIP] == second && at_fault[REG_RSP] == (greg_t)edge && *edge == 77 &&
         (at_fault[REG_ERR] & 2));
}
