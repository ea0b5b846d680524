// The trap flag, as a program sets it for itself.
#include <string.h>
#include <ucontext.h>

#include "tests/linux/guests/signal_tools.h"

enum { kTrapFlag = 0x100, kZeroFlag = 0x40, kMostTraps = 64 };

static greg_t seen[kMostTraps][NGREG];
static volatile int traps;

static void record(int number, siginfo_t* info, void* context) {
  const greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  CHECK(number == SIGTRAP && info->si_code == TRAP_TRACE && (greg_t)info->si_addr == registers[REG_RIP]);
  CHECK(registers[REG_TRAPNO] == 1 && traps < kMostTraps && (__builtin_ia32_readeflags_u64() & kTrapFlag) == 0);
  memcpy(seen[traps++], registers, sizeof seen[0]);
}

#define SET_TRAP_FLAG "lea -128(%%rsp), %%rsp; pushf; orl $0x100, (%%rsp); popf\n"
#define CLEAR_TRAP_FLAG "pushf; andl $~0x100, (%%rsp); popf; lea 128(%%rsp), %%rsp\n"
enum { kTrapsOfClearing = 3 };

CASE(the_trap_flag_stops_after_each_instruction) {
  handle(SIGTRAP, record, 0);
  extern const char after_nop[], callee[], after_call[], loop_head[];
  __asm__ volatile(SET_TRAP_FLAG
                   "nop\n"
                   "after_nop: call callee\n"
                   "after_call: mov $2, %%ecx\n"
                   "loop_head: loop loop_head\n"
                   "jmp 1f\n"
                   "callee: ret\n"
                   "1:" CLEAR_TRAP_FLAG ::
                       : "rcx", "cc", "memory");
  CHECK(traps == 7 + kTrapsOfClearing);
  const char* const expected[] = {after_nop, callee, after_call, loop_head, loop_head, loop_head + 2};
  for (int i = 0; i < 6; ++i) CHECK(seen[i][REG_RIP] == (greg_t)expected[i]);
  CHECK((seen[traps - 2][REG_EFL] & kTrapFlag) != 0 && (seen[traps - 1][REG_EFL] & kTrapFlag) == 0);
}

CASE(a_step_shows_flags_that_the_next_instruction_overwrites) {
  handle(SIGTRAP, record, 0);
  __asm__ volatile(SET_TRAP_FLAG
                   "xor %%eax, %%eax; add $1, %%eax; sub $1, %%eax; add $1, %%eax\n" CLEAR_TRAP_FLAG ::
                       : "rax", "cc", "memory");
  for (int i = 0; i < 4; ++i) CHECK((seen[i][REG_EFL] & kZeroFlag) == (i % 2 == 0 ? kZeroFlag : 0));
}

CASE(a_repeated_instruction_traps_after_each_element) {
  handle(SIGTRAP, record, 0);
  const char* first = "abXd";
  const char* second = "abcd";
  long count = 4;
  __asm__ volatile(SET_TRAP_FLAG "repe cmpsb\n" CLEAR_TRAP_FLAG
                   : "+S"(first), "+D"(second), "+c"(count)::"cc", "memory");
  CHECK(traps == 3 + kTrapsOfClearing && count == 1);
  for (int i = 0; i < 3; ++i)
    CHECK(seen[i][REG_RCX] == 3 - i && seen[i][REG_RIP] == seen[0][REG_RIP] + i / 2 * 2);
}

static void start_stepping(int number, siginfo_t* info, void* context) {
  (void)number, (void)info;
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  registers[REG_RIP] += 2;
  registers[REG_EFL] |= kTrapFlag;
}

CASE(a_handler_sets_the_trap_flag_and_a_fault_is_no_step) {
  handle(SIGTRAP, record, 0);
  handle(SIGILL, start_stepping, 0);
  __asm__ volatile("lea -128(%%rsp), %%rsp; ud2; nop; ud2; nop\n" CLEAR_TRAP_FLAG ::: "cc", "memory");
  CHECK(traps == 2 + kTrapsOfClearing && seen[1][REG_RIP] == seen[0][REG_RIP] + 3);
}
