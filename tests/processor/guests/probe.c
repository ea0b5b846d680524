// The processor's identity, the x87 unit and the save areas.
#include <cpuid.h>
#include <fenv.h>
#include <immintrin.h>
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>
#include <x86intrin.h>

#include "tests/processor/guests/scenes.h"

static void long_double(void) {
  volatile long double third = strtold("1", NULL) / strtold("3", NULL);
  printf("%La %.21Lg\n", third, third);
  printf("%La %La\n", sqrtl(third), fmodl(1e4000L, third));
  printf("%.15Lg %.15Lg %.15Lg\n", expl(third), logl(third), atanl(third));
  fesetround(FE_DOWNWARD);
  printf("%La %ld\n", 1 / (9 * third), lrintl(-third));
}

static uint64_t random_bits(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  return state ^ state >> 29;
}

// Long runs of ones and zeros, and near exponents, make the ties, carries and cancellations.
static long double tricky_number(void) {
  const uint64_t choices = random_bits();
  const uint64_t run = ~0ULL << choices % 64 ^ ~0ULL << (choices >> 6) % 64;
  const uint64_t fractions[] = {run, ~run, random_bits(), random_bits() << (choices >> 12) % 64};
  const int spreads[] = {1, 3, 70, 140, 1100, 16000};
  const int spread = spreads[(choices >> 20) % 6];
  struct {
    uint64_t significand, head;
  } parts = {fractions[choices >> 18 & 3] | 1ULL << 63,
             (0x3fff - spread / 2 + (choices >> 32 & 0xffff) % spread) | (choices >> 48 & 0x8000)};
  if ((choices >> 56 & 31) == 0) parts.significand = 0, parts.head &= 0x8000;
  long double number;
  memcpy(&number, &parts, sizeof number);
  return number;
}

static void rounding(void) {
  uint64_t digest = 0;
#define NOTE(code, type)                                                                                 \
  {                                                                                                      \
    uint64_t result[2] = {0, 0};                                                                         \
    uint16_t status;                                                                                     \
    asm volatile("fldt %3; fldt %2; " code "; fstp" type " %0; fnstsw %1; fstp %%st"                     \
                 : "+m"(result), "=m"(status)                                                            \
                 : "m"(a), "m"(b)                                                                        \
                 : "cc", "st", "st(1)");                                                                 \
    digest = ((digest ^ digest >> 31 ^ result[0]) * 31 + result[1]) * 0x100000001b3 + (status & 0x3aff); \
  }
  for (int i = 0; i < 50000; i++) {
    const long double a = tricky_number(), b = i % 16 == 0 ? a : tricky_number();
    NOTE("fadd %%st(1)", "t")
    NOTE("fsub %%st(1)", "t")
    NOTE("fmul %%st(1)", "t")
    NOTE("fdiv %%st(1)", "t")
    NOTE("fld1; fmulp", "l")
    NOTE("fadd %%st(1)", "s")
    NOTE("fld1; fmulp; fcomi %%st(1); fcmovbe %%st(1), %%st", "t")
  }
  printf("%016lx\n", digest);
}

extern const char adding[];

static void last_pointers(void) {
  static const double operand = 2;
  uint32_t environment[7];
  asm volatile("fldpi; fsqrt; fmull %1; adding: fadd %%st, %%st; fnstenv %0; fninit"
               : "=m"(environment)
               : "m"(operand));
  printf("at adding+%u, opcode %03x, operand+%u\n", environment[3] - (uint32_t)(uintptr_t)adding,
         environment[4] >> 16, environment[5] - (uint32_t)(uintptr_t)&operand);
}

static char* guarded_page;

static void report_and_unguard(int number, siginfo_t* info, void* context) {
  const struct _libc_fpstate* unit = ((ucontext_t*)context)->uc_mcontext.fpregs;
  printf("signal %d at +%td: status %04x tags %02x\n", number, (char*)info->si_addr - guarded_page, unit->swd,
         unit->ftw);
  mprotect(guarded_page, kPage, PROT_READ | PROT_WRITE);
}

// The handler must find the value still on the stack, and the store's inexact flag not yet raised.
static void faulting_store(void) {
  guarded_page = mmap(NULL, kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  on_signal(SIGSEGV, report_and_unguard);
  float* target = (float*)guarded_page;
  uint16_t status;
  asm volatile("fninit; fldpi; fstps %0; fnstsw %1" : "=m"(*target), "=m"(status) : : "memory");
  printf("%a status %04x\n", *target, status);
}

extern const char dividing[], waiting[];

static void report_and_clear(int number, siginfo_t* info, void* context) {
  mcontext_t* machine = &((ucontext_t*)context)->uc_mcontext;
  printf("signal %d code %d at waiting+%td, caused at dividing+%td\n", number, info->si_code,
         (const char*)machine->gregs[REG_RIP] - waiting, (const char*)machine->fpregs->rip - dividing);
  machine->fpregs->swd &= ~0x80ff;
}

// An unmasked exception withholds the result, and is raised by the next instruction that waits.
static void pending_exception(void) {
  on_signal(SIGFPE, report_and_clear);
  const uint16_t control = 0x37b;
  uint16_t status;
  double top;
  asm volatile(
      "fninit; fldcw %2; fldz; fld1\n"
      "dividing: fdiv %%st(1), %%st; fnstsw %0\n"
      "waiting: fstpl %1; fninit"
      : "=m"(status), "=m"(top)
      : "m"(control)
      : "memory");
  printf("status %04x top %g\n", status, top);
}

// Shows which of the four parts of a ymm register and the x87 stack survive a save and restore of `components`.
static void round_trip(uint32_t components) {
  _Alignas(64) uint8_t area[1024] = {0};
  uint64_t ymm[4] = {1, 2, 3, 4};
  double top;
  asm volatile(
      "fninit; fld1; vmovdqu %1, %%ymm3; xsave %0\n"
      "fchs; vpxor %%ymm3, %%ymm3, %%ymm3; xrstor %0\n"
      "fstpl %2; vmovdqu %%ymm3, %1"
      : "+m"(area), "+m"(ymm), "=m"(top)
      : "a"(components), "d"(0)
      : "xmm3");
  printf("%u: %g %lu %lu\n", components, top, ymm[0], ymm[3]);
}

static void components(void) {
  for (volatile uint32_t wanted = 0; wanted < 8; ++wanted) round_trip(wanted);
}

static void report_and_skip(int number, siginfo_t* info, void* context) {
  printf("signal %d code %d\n", number, info->si_code);
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP] += 3;  // the length of each instruction below
}

static void bad_areas(void) {
  static _Alignas(64) uint8_t area[1024];
  on_signal(SIGSEGV, report_and_skip);
  asm volatile("fxsave (%0)" : : "D"(area + 8) : "memory");
  asm volatile("xsave (%0)" : : "D"(area + 16), "a"(7), "d"(0) : "memory");
  asm volatile("xsave (%0)" : : "D"(area), "a"(7), "d"(0) : "memory");
  area[512 + 8] = 1;  // a compacted component, in the standard form
  asm volatile("xrstor (%0)" : : "D"(area), "a"(7), "d"(0) : "memory");
  area[24 + 3] = 1;  // a reserved bit of MXCSR
  asm volatile("fxrstor (%0)" : : "D"(area) : "memory");
  asm volatile("xgetbv" : : "c"(2) : "eax", "edx");
}

static volatile sig_atomic_t interruptions;

static void disturb(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  asm volatile("fldpi; fldl2e; fdivp; fstp %%st(0); vpcmpeqb %%ymm3, %%ymm3, %%ymm3" : : : "xmm3");
  ++interruptions;
}

// Mixes arithmetic, stores, flags and state saves, any of which a signal may cut into.
__attribute__((noipa)) static long double churn(void) {
  static _Alignas(64) uint8_t area[1024];
  long double sum = 0;
  for (volatile int i = 1; i < 500; ++i) {
    const volatile double term = 1.0L / i;
    sum += sum > i / 100.0 ? term : -term * sum + 1;
    asm volatile("xsave %0; fninit; vzeroall; xrstor %0" : "+m"(area) : "a"(7), "d"(0));
  }
  return sum;
}

static void interrupted(void) {
  const long double undisturbed = churn();
  on_signal(SIGALRM, disturb);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
  int wrong = 0;
  while (interruptions < 500) wrong += churn() != undisturbed;
  printf("%d wrong\n", wrong);
}

static void identity(void) {
  unsigned vendor[4] = {0};
  unsigned last_leaf;
  __cpuid(0, last_leaf, vendor[0], vendor[2], vendor[1]);
  printf("%s, v3 %d, v4 %d, xcr0 %llx\n", (const char*)vendor, __builtin_cpu_supports("x86-64-v3") != 0,
         __builtin_cpu_supports("x86-64-v4") != 0, (unsigned long long)__builtin_ia32_xgetbv(0));
  printf("caches %ld %ld %ld, line %ld\n", sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE),
         sysconf(_SC_LEVEL3_CACHE_SIZE), sysconf(_SC_LEVEL1_DCACHE_LINESIZE));
}

__attribute__((target("rdrnd"))) static void clock_and_chance(void) {
  unsigned processor;
  const uint64_t before = __rdtsc();
  usleep(1000);
  printf("advances %d\n", __rdtscp(&processor) > before);
  unsigned long long first = 0, second = 0;
  printf("differs %d\n", _rdrand64_step(&first) && _rdrand64_step(&second) && first != second);
}

int main(int argc, char** argv) {
  SCENE(long_double);
  SCENE(rounding);
  SCENE(last_pointers);
  SCENE(faulting_store);
  SCENE(pending_exception);
  SCENE(components);
  SCENE(bad_areas);
  SCENE(interrupted);
  SCENE(identity);
  SCENE(clock_and_chance);
  return 2;
}
