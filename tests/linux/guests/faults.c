// Signals that instructions raise, and the frames that describe them.
#include <fcntl.h>
#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <xmmintrin.h>

#include "tests/linux/guests/signal_tools.h"

// The bits of a page fault's error code.
enum { kPresent = 1, kWrite = 2, kUser = 4, kFetch = 16 };

// The routine's argument.
#define ARGUMENT BY_WIDTH("%rdi", "%eax")
#define IN_REGISTER BY_WIDTH(, __attribute__((regparm(1))))
typedef IN_REGISTER void Routine(void*);

static siginfo_t seen;
static greg_t registers[NGREG];
static unsigned long fault_address;
static sigjmp_buf escape;

static void record(int number, siginfo_t* info, void* context) {
  (void)number;
  seen = *info;
  fault_address =
      BY_WIDTH(((ucontext_t*)context)->uc_mcontext.gregs[REG_CR2], ((ucontext_t*)context)->uc_mcontext.cr2);
  memcpy(registers, ((ucontext_t*)context)->uc_mcontext.gregs, sizeof registers);
  siglongjmp(escape, 1);
}

static void provoke(Routine* code, void* argument) {
  const int numbers[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
  for (int i = 0; i < 5; ++i) handle(numbers[i], record, SA_ONSTACK);
  seen.si_signo = 0;
  if (sigsetjmp(escape, 1) == 0) code(argument);
}

#define ROUTINE(name, text) \
  extern Routine name;      \
  __asm__(".pushsection .text; " #name ": .cfi_startproc; " text "; ret; .cfi_endproc; .popsection")

ROUTINE(load, "mov (" ARGUMENT "), %eax");
ROUTINE(store, "mov %eax, (" ARGUMENT ")");
ROUTINE(jump, "jmp *" ARGUMENT);
ROUTINE(divide, "div " ARGUMENT);
ROUTINE(undefined, "ud2");
ROUTINE(breakpoint, "int3");
ROUTINE(halt, "hlt");
ROUTINE(recurse, "push $0; call recurse");

static void check_fault(int number, int code, const void* address, long trap, const void* rip) {
  CHECK(seen.si_signo == number && seen.si_code == code && seen.si_addr == address);
  CHECK(registers[REG_TRAPNO] == trap && registers[kIp] == (greg_t)rip);
}

CASE(traps_raise_what_linux_raises) {
  provoke(divide, NULL);
  check_fault(SIGFPE, FPE_INTDIV, divide, 0, divide);
  provoke(undefined, NULL);
  check_fault(SIGILL, ILL_ILLOPN, undefined, 6, undefined);
  provoke(breakpoint, NULL);
  check_fault(SIGTRAP, SI_KERNEL, NULL, 3, (char*)breakpoint + 1);
  provoke(halt, NULL);
  check_fault(SIGSEGV, SI_KERNEL, NULL, 13, halt);
}

CASE(page_faults_name_the_address_and_the_access) {
  provoke(load, BAD_POINTER);
  check_fault(SIGSEGV, SEGV_MAPERR, BAD_POINTER, 14, load);
  CHECK(fault_address == (unsigned long)BAD_POINTER && !(registers[REG_ERR] & kWrite));
  char* page = map_pages(1, PROT_READ);
  provoke(store, page + 12);
  check_fault(SIGSEGV, SEGV_ACCERR, page + 12, 14, store);
  CHECK(registers[REG_ERR] & kWrite);
  provoke(jump, page);
  check_fault(SIGSEGV, SEGV_ACCERR, page, 14, page);
  CHECK(registers[REG_ERR] & kFetch);
  provoke(jump, NULL);
  check_fault(SIGSEGV, SEGV_MAPERR, NULL, 14, NULL);
  put_file("empty", "", 0, 0600);
  page = mmap(NULL, kPage, PROT_READ, MAP_PRIVATE, open("empty", O_RDONLY), 0);
  provoke(load, page);
  check_fault(SIGBUS, BUS_ADRERR, page, 14, load);
}

static long error_code_of(Routine* code, void* argument) {
  provoke(code, argument);
  CHECK(seen.si_signo != 0);
  return registers[REG_ERR];
}

CASE(a_page_is_present_once_it_has_been_touched) {
  char* page = map_pages(1, PROT_READ);
  CHECK(error_code_of(store, page) == (kUser | kWrite));
  load(page);
  CHECK(error_code_of(store, page) == (kUser | kWrite | kPresent));
  CHECK(error_code_of(jump, map_pages(1, PROT_READ)) == (kUser | kFetch | kPresent));
  CHECK(mprotect(page, kPage, PROT_NONE) == 0 && error_code_of(load, page) == kUser);
}

ROUTINE(increment, "incw (" ARGUMENT ")");
ROUTINE(subtract, "sub %ecx, (" ARGUMENT ")");
ROUTINE(rotate, "rolb $3, (" ARGUMENT ")");
ROUTINE(set_bit, "btsl $1, (" ARGUMENT ")");
ROUTINE(exchange, "xchg %eax, (" ARGUMENT ")");
ROUTINE(compare_exchange, "lock cmpxchg %ecx, (" ARGUMENT ")");
ROUTINE(locked_add, "lock addl $1, (" ARGUMENT ")");
ROUTINE(locked_negate, "lock negl (" ARGUMENT ")");
ROUTINE(compare, "cmpl $1, (" ARGUMENT ")");
ROUTINE(test_bit, "btl $1, (" ARGUMENT ")");
ROUTINE(add_from, "add (" ARGUMENT "), %eax");
ROUTINE(push_from, "push (" ARGUMENT ")");

static Routine* const kAtomics[] = {exchange, compare_exchange, locked_add, locked_negate};

CASE(an_update_faults_as_a_write) {
  Routine* const updates[] = {increment, subtract, rotate, set_bit};
  Routine* const reads[] = {compare, test_bit, add_from, push_from};
  for (int i = 0; i < 4; ++i) {
    CHECK(error_code_of(updates[i], BAD_POINTER) == (kUser | kWrite));
    CHECK(error_code_of(kAtomics[i], BAD_POINTER) == (kUser | kWrite));
    CHECK(error_code_of(reads[i], BAD_POINTER) == kUser);
  }
}

ROUTINE(closed_gate, "int $0x21");
ROUTINE(overflow_gate, "int $4");
ROUTINE(load_selector, BY_WIDTH("mov %edi, %es", "mov %eax, %es"));

CASE(a_protection_fault_names_its_gate_or_selector) {
  CHECK(error_code_of(closed_gate, NULL) == (0x21 << 3 | 2));
  check_fault(SIGSEGV, SI_KERNEL, NULL, 13, closed_gate);
  CHECK(error_code_of(overflow_gate, NULL) == 0);
  check_fault(SIGSEGV, SI_KERNEL, NULL, 4, (char*)overflow_gate + 2);
  CHECK(error_code_of(load_selector, (void*)0x1233) == 0x1230);
  check_fault(SIGSEGV, SI_KERNEL, NULL, 13, load_selector);
  CHECK(error_code_of(halt, NULL) == 0);
}

#ifdef __x86_64__
ROUTINE(load_from_frame, "mov %rdi, %rbp; mov -8(%rbp), %eax");
ROUTINE(load_vector_from_frame, "mov %rdi, %rbp; vmovdqu (%rbp), %xmm0");
ROUTINE(leave_frame, "mov %rdi, %rbp; leave");
ROUTINE(push_on, "mov %rdi, %rsp; push %rax");
ROUTINE(load_through_r13, "mov %rdi, %r13; mov -8(%r13), %eax");
ROUTINE(misaligned_on_stack, "movaps (%rsp), %xmm0");
ROUTINE(misaligned_from_wild_base, "mov %rdi, %rbp; mov %rsp, %r8; sub %rdi, %r8; movaps 1(%rbp, %r8), %xmm0");

CASE(a_wild_stack_address_is_a_stack_fault) {
  CHECK(sigaltstack(&(stack_t){map_pages(16, PROT_READ | PROT_WRITE), 0, 16 * kPage}, NULL) == 0);
  Routine* const routines[] = {
      load_from_frame,     load_vector_from_frame,   leave_frame, push_on, load_through_r13,
      misaligned_on_stack, misaligned_from_wild_base};
  for (int i = 0; i < 7; ++i) {
    CHECK(error_code_of(routines[i], (void*)0x4141414141414140) == 0 && seen.si_code == SI_KERNEL);
    CHECK(seen.si_signo == (i < 4 ? SIGBUS : SIGSEGV) && registers[REG_TRAPNO] == (i < 4 ? 12 : 13));
  }
}
#endif

// Shared memory selects ordered code, in which the loader finishes a misaligned atomic itself.
static char* map_shared_file(size_t host_pages) {
  put_file("short", (char[kLargestHostPage]){0}, kLargestHostPage, 0600);
  char* file =
      mmap(NULL, host_pages * kLargestHostPage, PROT_READ | PROT_WRITE, MAP_SHARED, open("short", O_RDWR), 0);
  CHECK(file != MAP_FAILED);
  return file;
}

static void check_atomics_fault(char* edge, int number, int code) {
  // Within 16 bytes, across them, and across the edge of the page.
  const int offsets[] = {1, 14, -2};
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 3; ++j) {
      memset(edge - 2, 7, 2);
      CHECK((error_code_of(kAtomics[i], edge + offsets[j]) & ~kPresent) == (kUser | kWrite));
      check_fault(number, code, offsets[j] < 0 ? edge : edge + offsets[j], 14, kAtomics[i]);
      CHECK(edge[-2] == 7 && edge[-1] == 7);
    }
  }
}

CASE(misaligned_atomics_fault_as_any_access_does) {
  check_atomics_fault(map_shared_file(2) + kLargestHostPage, SIGBUS, BUS_ADRERR);
  char* edge = map_edge(PROT_READ | PROT_WRITE, PROT_READ);
  check_atomics_fault(edge, SIGSEGV, SEGV_ACCERR);
  CHECK(munmap(edge, kLargestHostPage) == 0);
  check_atomics_fault(edge, SIGSEGV, SEGV_MAPERR);
}

CASE(a_misaligned_atomic_grows_the_stack) {
  map_shared_file(1);
  enum { kRoom = 512 };
  char* room = map_pages(kRoom, PROT_NONE);
  char* top = room + (kRoom - 1) * kPage;
  CHECK(munmap(room, kRoom * kPage) == 0);
  CHECK(mmap(top, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_GROWSDOWN, -1,
             0) == top);
  locked_add(top - 18);
  CHECK(top[-18] == 1);
}

#ifdef __x86_64__
ROUTINE(fault_among_changes,
        "mov $1, %eax; mov $2, %ebx; mov $3, %ecx; mov $4, %edx; mov $5, %esi; mov $6, %ebp; mov $8, %r8d;"
        "mov $9, %r9d; mov $10, %r10d; mov $11, %r11d; mov $12, %r12d; mov $13, %r13d; mov $14, %r14d;"
        "mov $15, %r15d; cmp %ebx, %eax; mov -8(%rdi), %r9; mov (%rdi), %r10; adc %ebx, %eax; mov $0, %r8d");

CASE(a_fault_shows_exact_registers) {
  char* edge = map_edge(PROT_READ, PROT_NONE);
  provoke(fault_among_changes, edge);
  const greg_t expected[] = {8, 0, 10, 11, 12, 13, 14, 15, (greg_t)edge, 5, 6, 2, 4, 1, 3};
  CHECK(seen.si_addr == edge && memcmp(registers, expected, sizeof expected) == 0);
  CHECK((registers[REG_EFL] & 1) && (registers[REG_CSGSFS] & 0xffff) == 0x33);
}

static void edit_everything(int number, siginfo_t* info, void* context) {
  (void)number, (void)info;
  ucontext_t* saved = context;
  struct _libc_fpstate* vectors = saved->uc_mcontext.fpregs;
  uint32_t* words = (uint32_t*)vectors;
  CHECK((uintptr_t)vectors % 64 == 0 && (uintptr_t)__builtin_frame_address(0) % 16 == 0);
  CHECK(words[464 / 4] == FP_XSTATE_MAGIC1 && words[words[480 / 4] / 4] == FP_XSTATE_MAGIC2);
  CHECK(_mm_getcsr() == 0x1f80 && (vectors->mxcsr & _MM_ROUND_MASK) == _MM_ROUND_DOWN);
  CHECK(!(__builtin_ia32_readeflags_u64() & 0x400) && (saved->uc_mcontext.gregs[REG_EFL] & 0x400));
  uint32_t* upper_half = words + (576 + 3 * 16) / 4;
  CHECK(vectors->_xmm[3].element[0] == 1 && upper_half[0] == 5 && vectors->_st[0].exponent == 0x3fff);
  vectors->_xmm[3].element[1] = 22;
  upper_half[1] = 66;
  vectors->_st[0].exponent += 3;
  vectors->mxcsr ^= _MM_ROUND_DOWN | _MM_ROUND_UP;
  saved->uc_mcontext.gregs[kIp] += 2;
  saved->uc_mcontext.gregs[kAx] = -EFAULT;
  saved->uc_mcontext.gregs[REG_EFL] |= 1;
  sigaddset(&saved->uc_sigmask, SIGHUP);
}

CASE(sigreturn_honours_every_edit) {
  handle(SIGILL, edit_everything, 0);
  _MM_SET_ROUNDING_MODE(_MM_ROUND_DOWN);
  uint32_t lanes[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  long rax = 0;
  int from_x87 = 0;
  char carry = 0;
  __asm__ volatile("vmovdqu %0, %%ymm3; fld1; std; clc; ud2; cld; setc %3; fistpl %2; vmovdqu %%ymm3, %0"
                   : "+m"(lanes), "+a"(rax), "=m"(from_x87), "=m"(carry)
                   :
                   : "xmm3", "memory");
  CHECK(memcmp(lanes, (uint32_t[]){1, 22, 3, 4, 5, 66, 7, 8}, sizeof lanes) == 0);
  CHECK(rax == -EFAULT && from_x87 == 8 && carry == 1);
  CHECK(_MM_GET_ROUNDING_MODE() == _MM_ROUND_UP && is_blocked(SIGHUP));
}
#endif

static void open_page(int number, siginfo_t* info, void* context) {
  (void)number, (void)context;
  CHECK(mprotect((void*)((uintptr_t)info->si_addr & -kPage), kPage, PROT_READ | PROT_WRITE) == 0);
}

CASE(a_faulting_instruction_runs_again) {
  handle(SIGSEGV, open_page, 0);
  unsigned char* pages = map_pages(8, PROT_NONE);
  for (int i = 0; i < 4 * kPage; i += 8) ++*(volatile long*)(pages + i);
  unsigned char *from = pages, *to = pages + 4 * kPage;
  size_t size = 4 * kPage;
  __asm__ volatile("rep movsb" : "+S"(from), "+D"(to), "+c"(size) : : "memory");
  for (int i = 0; i < 8 * kPage; ++i) CHECK(pages[i] == (i % 8 == 0));
}

CASE(stack_overflow_reaches_the_alternate_stack) {
  CHECK(sigaltstack(&(stack_t){map_pages(16, PROT_READ | PROT_WRITE), 0, 16 * kPage}, NULL) == 0);
  provoke(recurse, NULL);
  CHECK(seen.si_signo == SIGSEGV && (char*)seen.si_addr == (char*)registers[kSp] - sizeof(long));
  CHECK((char*)__builtin_frame_address(0) - (char*)seen.si_addr > 1 << 20);
}

static void fault_while_blocked(void) {
  handle(SIGSEGV, record, 0);
  change_mask(SIG_BLOCK, SIGSEGV);
  load(NULL);
}

static void divide_while_ignored(void) {
  signal(SIGFPE, SIG_IGN);
  divide(NULL);
}

static void overflow_without_a_stack(void) { provoke(recurse, NULL); }

static void return_without_a_frame(void) {
  __asm__ volatile("mov $8, %%esp;" BY_WIDTH("syscall", "int $0x80") : : "a"(SYS_rt_sigreturn));
}

static void trap(void) { undefined(NULL); }

CASE(a_fault_that_cannot_be_handled_kills) {
  CHECK(WTERMSIG(status_of(fault_while_blocked)) == SIGSEGV);
  CHECK(WTERMSIG(status_of(divide_while_ignored)) == SIGFPE);
  CHECK(WTERMSIG(status_of(overflow_without_a_stack)) == SIGSEGV);
  CHECK(WTERMSIG(status_of(return_without_a_frame)) == SIGSEGV);
  CHECK(WTERMSIG(status_of(trap)) == SIGILL);
}
