// What a tracer reads and changes: registers, memory and code.
#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "tests/linux/guests/tracer_tools.h"

static volatile long word = 42;

static void exit_with_word(void) { _exit((int)word); }

CASE(a_tracer_peeks_and_pokes) {
  const pid_t child = start_traced(exit_with_word, 0);
  CHECK(ptrace(PTRACE_PEEKDATA, child, &word, 0) == 42 && ptrace(PTRACE_POKEDATA, child, &word, 7) == 0);
  CHECK_FAILS(ptrace(PTRACE_PEEKDATA, child, BAD_POINTER, 0), EIO);
  CHECK_FAILS(ptrace(PTRACE_GETREGS, child, 0, BAD_POINTER), EFAULT);
  CHECK_FAILS(ptrace(PTRACE_CONT, child, 0, 65), EIO);
  CHECK_FAILS(ptrace(PTRACE_SETOPTIONS, child, 0, 1 << 19), EINVAL);
  CHECK_FAILS(ptrace(PTRACE_ATTACH, child, 0, 0), EPERM);
  CHECK(run_to_end(child, 0) == 7 << 8 && word == 42);
  CHECK_FAILS(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
}

static void trap_with_known_registers(void) {
  uint64_t lanes[4] = {1, 2, 3, 4};
  uint64_t value = 0x1122334455667788;
  char carry = 0;
  long double number = 1.5L;
  __asm__ volatile("vmovdqu %0, %%ymm3; clc; int3; setc %2; vmovdqu %%ymm3, %0"
                   : "+m"(lanes), "+b"(value), "=q"(carry), "+t"(number)::"xmm3", "cc");
  CHECK(value == 9 && carry == 1 && lanes[0] == 11 && lanes[3] == 44 && number == 3.0L);
}

CASE(a_tracer_changes_general_and_vector_registers) {
  const pid_t child = start_traced(trap_with_known_registers, 0);
  CHECK(registers_of(child).orig_rax == SYS_kill);
  RUN_TO(child, PTRACE_CONT, SIGTRAP);
  struct user_regs_struct registers = registers_of(child);
  CHECK(info_of(child).si_code == SI_KERNEL &&
        (ptrace(PTRACE_PEEKTEXT, child, registers.rip - 1, 0) & 255) == 0xcc);
  CHECK(registers.rbx == 0x1122334455667788 && registers.cs == 0x33 && registers.orig_rax == -1ULL);
  CHECK(registers.fs_base == (uintptr_t)pthread_self() && (registers.eflags & 1) == 0);
  registers.eflags |= 1;
  set_registers(child, &registers);
  CHECK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rbx), 9) == 0);
  CHECK(ptrace(PTRACE_PEEKUSER, child, offsetof(struct user, regs.rip), 0) == (long)registers.rip);

  static uint64_t area[2048];
  enum { kXcr0 = 58, kXmm3 = 26, kUpperYmm3 = 78 };
  struct iovec buffer = {area, sizeof area};
  CHECK(ptrace(PTRACE_GETREGSET, child, NT_X86_XSTATE, &buffer) == 0 && (area[kXcr0] & 7) == 7);
  CHECK(area[kXmm3] == 1 && area[kXmm3 + 1] == 2 && area[kUpperYmm3] == 3 && area[kUpperYmm3 + 1] == 4);
  area[kUpperYmm3 + 1] = 44;
  CHECK(ptrace(PTRACE_SETREGSET, child, NT_X86_XSTATE, &buffer) == 0);
  struct user_fpregs_struct floats;
  CHECK(ptrace(PTRACE_GETFPREGS, child, 0, &floats) == 0 && (floats.st_space[2] & 0xffff) == 0x3fff);
  ++floats.st_space[2];
  floats.xmm_space[12] = 11;
  CHECK(ptrace(PTRACE_SETFPREGS, child, 0, &floats) == 0);
  floats.mxcsr = -1U;
  CHECK_FAILS(ptrace(PTRACE_SETFPREGS, child, 0, &floats), EINVAL);
  CHECK(run_to_end(child, 0) == 0);
}

static void call_library_thrice(void) {
  for (int i = 0; i < 3; ++i) CHECK(getppid() > 0);
}

static void write_byte(pid_t child, int memory, void* address, unsigned char byte) {
  if (memory >= 0) return CHECK(pwrite(memory, &byte, 1, (off_t)address) == 1);
  const long old = ptrace(PTRACE_PEEKTEXT, child, address, 0);
  CHECK(ptrace(PTRACE_POKETEXT, child, address, (old & ~255L) | byte) == 0);
}

// As a debugger does: it steps over the real instruction, and puts the breakpoint back.
static void pass_breakpoint(pid_t thread, int memory, unsigned char* address) {
  struct user_regs_struct registers = registers_of(thread);
  CHECK(--registers.rip == (uintptr_t)address);
  set_registers(thread, &registers);
  write_byte(thread, memory, address, *address);
  RUN_TO(thread, PTRACE_SINGLESTEP, SIGTRAP);
  CHECK(info_of(thread).si_code == TRAP_TRACE && registers_of(thread).rip - registers.rip - 1 < 15);
  write_byte(thread, memory, address, 0xcc);
}

static int open_memory(pid_t process) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/mem", process);
  const int memory = open(path, O_RDWR);
  CHECK(memory >= 0);
  return memory;
}

CASE(breakpoints_work_in_shared_code_that_has_run) {
  for (int through_proc = 0; through_proc < 2; ++through_proc) {
    call_library_thrice();
    const pid_t child = start_traced(call_library_thrice, 0);
    const int memory = through_proc ? open_memory(child) : -1;
    write_byte(child, memory, getppid, 0xcc);
    for (int i = 0; i < 3; ++i) {
      RUN_TO(child, PTRACE_CONT, SIGTRAP);
      pass_breakpoint(child, memory, (unsigned char*)getppid);
      CHECK(getppid() > 0);
    }
    CHECK(run_to_end(child, 0) == 0);
  }
}

__attribute__((noipa)) static int goes_on(void) { return 1; }

static volatile int* has_started;

static void spin_until_patched(void) {
  while (goes_on()) *has_started = 1;
}

static pid_t start_spinning(void) {
  has_started = mmap(NULL, kPage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t child = start_child(spin_until_patched);
  while (!*has_started) sched_yield();
  return child;
}

static void patch_through_proc(pid_t child) {
  const unsigned char* code = (const unsigned char*)goes_on;
  write_byte(child, open_memory(child), memchr(code, 1, 16), 0);
}

CASE(a_write_through_proc_reaches_a_running_tracee) {
  const pid_t child = start_spinning();
  CHECK(ptrace(PTRACE_SEIZE, child, 0, PTRACE_O_EXITKILL) == 0);
  CHECK_FAILS(ptrace(PTRACE_PEEKDATA, child, &word, 0), ESRCH);
  patch_through_proc(child);
  CHECK(wait_for(child) == 0);
}

CASE(a_write_through_proc_reaches_a_process_that_nobody_traces) {
  const pid_t child = start_spinning();
  patch_through_proc(child);
  CHECK(wait_for(child) == 0);
}

extern const char step_marks[];

static void run_marked_instructions(void) {
  __asm__ volatile(
      "int3\n"
      "step_marks: mov $39, %%eax\n"
      "syscall\n"
      "nop\n"
      "int3\n"
      "1: jmp 1b" ::
          : "rax", "rcx", "r11");
}

CASE(single_steps_cross_a_call_and_a_trap) {
  const pid_t child = start_traced(run_marked_instructions, 0);
  RUN_TO(child, PTRACE_CONT, SIGTRAP);
  const int offsets[] = {5, 7, 8, 9, 9, 9};
  const int codes[] = {TRAP_TRACE, TRAP_BRKPT, TRAP_TRACE, SI_KERNEL, TRAP_TRACE, TRAP_TRACE};
  for (int i = 0; i < 6; ++i) {
    RUN_TO(child, PTRACE_SINGLESTEP, SIGTRAP);
    const struct user_regs_struct registers = registers_of(child);
    CHECK(registers.rip == (uintptr_t)step_marks + offsets[i] && info_of(child).si_code == codes[i]);
    CHECK(registers.rax == (i == 0 ? SYS_getpid : (unsigned)child) && (registers.eflags & 0x100) == 0);
  }
  CHECK(run_to_end(child, SIGKILL) == SIGKILL);
}

static void note_signal(int number, siginfo_t* info, void* context) {
  (void)info, (void)context;
  word = number;
}

CASE(a_step_with_a_signal_enters_its_handler) {
  handle(SIGUSR1, note_signal, 0);
  const pid_t child = start_traced(exit_with_word, 0);
  CHECK(ptrace(PTRACE_SINGLESTEP, child, 0, SIGUSR1) == 0);
  EXPECT_STOP(child, SIGTRAP);
  CHECK(registers_of(child).rip == (uintptr_t)note_signal && run_to_end(child, 0) == SIGUSR1 << 8);
}

static void* spin_with_mark(void* id) {
  *(volatile pid_t*)id = gettid();
  __asm__ volatile("mov $0x600d, %%r12d; 1: movl $1, %0; jmp 1b" : "=m"(word)::"r12");
  return NULL;
}

static pid_t threads[3];

static int inspect_threads(void* unused) {
  (void)unused;
  while (word != 1) sched_yield();
  for (int i = 0; i < 3; ++i) {
    CHECK(ptrace(PTRACE_ATTACH, threads[i], 0, 0) == 0);
    EXPECT_STOP(threads[i], SIGSTOP);
  }
  CHECK(registers_of(threads[2]).r12 == 0x600d);
  for (int i = 0; i < 3; ++i) CHECK(ptrace(PTRACE_DETACH, threads[i], 0, 0) == 0);
  return 0;
}

static void* sleep_in_read(void* pipe_end) {
  char byte = 0;
  *(volatile pid_t*)&threads[1] = gettid();
  CHECK(read(*(int*)pipe_end, &byte, 1) == 1);
  return NULL;
}

// As LeakSanitizer does.
CASE(a_tracer_in_the_same_memory_stops_every_thread) {
  int ends[2];
  pthread_t reader, spinner;
  threads[0] = gettid();
  CHECK(pipe(ends) == 0 && pthread_create(&reader, NULL, sleep_in_read, ends) == 0);
  while (*(volatile pid_t*)&threads[1] == 0) sched_yield();
  CHECK(pthread_create(&spinner, NULL, spin_with_mark, &threads[2]) == 0);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  char* stack = map_pages(64, PROT_READ | PROT_WRITE);
  for (int round = 0; round < 5; ++round)
    CHECK(wait_for(clone(inspect_threads, stack + 64 * kPage, CLONE_VM | CLONE_FILES | CLONE_UNTRACED, NULL)) ==
          0);
  CHECK(write(ends[1], "", 1) == 1 && pthread_join(reader, NULL) == 0);
}

static void try_to_trace_parent(void) {
  CHECK(getuid() != 0 || setuid(65534) == 0);
  CHECK_FAILS(ptrace(PTRACE_ATTACH, getppid(), 0, 0), EPERM);
  CHECK_FAILS(ptrace(PTRACE_SEIZE, getppid(), 0, 0), EPERM);
  CHECK_FAILS(ptrace(PTRACE_PEEKDATA, getppid(), &word, 0), ESRCH);
}

static void close_memory_and_trap(void) {
  CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
  __asm__ volatile("int3" ::"b"(5));
}

static void trace_closed_child(void) {
  CHECK((getuid() != 0 || setuid(65534) == 0) && prctl(PR_SET_DUMPABLE, 1) == 0);
  const pid_t child = start_traced(close_memory_and_trap, 0);
  RUN_TO(child, PTRACE_CONT, SIGTRAP);
  CHECK_FAILS(ptrace(PTRACE_PEEKDATA, child, &word, 0), EIO);
  CHECK(registers_of(child).rbx == 5 && run_to_end(child, 0) == 0);
}

CASE(the_kernel_decides_who_may_trace) {
  CHECK_FAILS(ptrace(PTRACE_ATTACH, getpid(), 0, 0), EPERM);
  CHECK(status_of(trace_closed_child) == 0);
  CHECK(prctl(PR_SET_DUMPABLE, 0) == 0 && status_of(try_to_trace_parent) == 0);
}

static void write_word(void) { word = 0; }

CASE(a_hardware_watchpoint_works_or_is_refused) {
  const pid_t child = start_traced(write_word, 0);
  const size_t control = offsetof(struct user, u_debugreg[7]);
  CHECK(ptrace(PTRACE_PEEKUSER, child, control, 0) == 0 && ptrace(PTRACE_POKEUSER, child, control, 0) == 0);
  if (ptrace(PTRACE_POKEUSER, child, offsetof(struct user, u_debugreg[0]), &word) == 0) {
    CHECK(ptrace(PTRACE_POKEUSER, child, control, 0x90001) == 0);
    RUN_TO(child, PTRACE_CONT, SIGTRAP);
  } else {
    CHECK(errno == ENOSPC);
  }
  CHECK(run_to_end(child, 0) == 0);
}
