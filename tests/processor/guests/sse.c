// MXCSR across calls, threads, signals and generated code; and a gather that faults.
#include <fenv.h>
#include <float.h>
#include <immintrin.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#include "tests/processor/guests/scenes.h"

enum { kDefault = 0x1f80, kDaz = 0x40, kFtz = 0x8000 };

static volatile double zero = 0, least = DBL_MIN, half = 0.5;

static void report_and_mask(int number, siginfo_t* info, void* context) {
  struct _libc_fpstate* unit = ((ucontext_t*)context)->uc_mcontext.fpregs;
  printf("signal %d code %d mxcsr %04x\n", number, info->si_code, unit->mxcsr);
  unit->mxcsr |= _MM_MASK_MASK;
}

static void trap(void) {
  on_signal(SIGFPE, report_and_mask);
  feenableexcept(FE_DIVBYZERO);
  printf("%g\n", half * 3 / zero);
  feclearexcept(FE_ALL_EXCEPT);
  feenableexcept(FE_INVALID);
  printf("%d\n", _mm_cvttsd_si32(_mm_set_sd(half * 0x1p40)));
}

static void* halve(void* unused) {
  printf("%a\n", least * half);
  return unused;
}

static void inherited(void) {
  const unsigned char multiply[] = {0xf2, 0x0f, 0x59, 0xc1, 0xc3};  // mulsd xmm0, xmm1; ret
  void* code = mmap(NULL, kPage, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  double (*const generated)(double, double) = memcpy(code, multiply, sizeof multiply);
  for (int round = 0; round < 3; round++) {
    _mm_setcsr(round == 1 ? kDefault | kFtz : kDefault);
    pthread_t thread;
    pthread_create(&thread, NULL, halve, NULL);
    pthread_join(thread, NULL);
    printf("%a\n", generated(least, half));
  }
  ((unsigned char*)code)[2] = 0x5e;  // divsd
  _mm_setcsr(kDefault | kFtz);
  printf("%a %a\n", generated(least, half), generated(least, 2));
}

// The exact product is a little under the least normal number, and rounds up to it.
static void barely_normal(void) {
  _mm_setcsr(kDefault | kDaz | kFtz);
  static volatile double factors[] = {DBL_MIN * (1 + DBL_EPSILON), 1 - DBL_EPSILON};
  printf("%a\n", factors[0] * factors[1]);
}

static volatile sig_atomic_t interruptions;
static double samples[64];

static void disturb(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  interruptions += least * half != 0;
}

// Each step is one run of arithmetic and loads, with a tiny or an invalid result before its last load.
__attribute__((noinline)) static unsigned long churn(unsigned mxcsr) {
  _mm_setcsr(mxcsr);
  unsigned long digest = 0;
  for (int i = 0; i < 61; i++) {
    const volatile double* at = samples + i;
    const double value = (at[0] * at[1] * 0x1p500 - at[2]) * at[3];
    digest = digest * 31 + _mm_cvtsi128_si64(_mm_castpd_si128(_mm_set_sd(value)));
  }
  _mm_setcsr(kDefault);
  return digest;
}

static void interrupted(void) {
  const unsigned modes[] = {kDefault, kDefault | kFtz, kDefault | kDaz, kDefault & ~_MM_MASK_DIV_ZERO};
  for (int i = 0; i < 64; i++) samples[i] = i % 16 == 0 ? INFINITY : i % 4 == 2 ? 0 : ldexp(3 + i, -530);
  unsigned long undisturbed[4];
  for (int mode = 0; mode < 4; mode++) printf("%016lx\n", undisturbed[mode] = churn(modes[mode]));
  on_signal(SIGALRM, disturb);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
  int wrong = 0;
  for (int mode = 0; interruptions < 500; mode = (mode + 1) % 4)
    wrong += churn(modes[mode]) != undisturbed[mode];
  printf("%d wrong\n", wrong);
}

static void report_lanes(int number, siginfo_t* info, void* context) {
  const struct _libc_xmmreg* xmm = ((ucontext_t*)context)->uc_mcontext.fpregs->_xmm;
  printf("signal %d: loaded %d %d, mask %d %d %d\n", number, xmm[0].element[0], xmm[0].element[1],
         xmm[2].element[0], xmm[2].element[1], xmm[2].element[2]);
  mprotect(info->si_addr, kPage, PROT_READ);
}

static void faulting_gather(void) {
  int* table = mmap(NULL, (size_t)2 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const int indices[4] = {1, 2, kPage / 4, 3};
  for (int i = 0; i < 4; i++) table[indices[i]] = 10 + i;
  mprotect(table + kPage / 4, kPage, PROT_NONE);
  on_signal(SIGSEGV, report_lanes);
  int lanes[4];
  asm volatile(
      "vmovdqu %1, %%xmm1; vpxor %%xmm0, %%xmm0, %%xmm0; vpcmpeqd %%xmm2, %%xmm2, %%xmm2\n"
      "vpgatherdd %%xmm2, (%2, %%xmm1, 4), %%xmm0; vmovdqu %%xmm0, %0"
      : "=m"(lanes)
      : "m"(indices), "r"(table)
      : "xmm0", "xmm1", "xmm2", "memory");
  printf("%d %d %d %d\n", lanes[0], lanes[1], lanes[2], lanes[3]);
}

int main(int argc, char** argv) {
  SCENE(trap);
  SCENE(inherited);
  SCENE(barely_normal);
  SCENE(interrupted);
  SCENE(faulting_gather);
  return 2;
}
