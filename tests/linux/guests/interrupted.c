// A signal finds the program between two instructions, wherever it lands. With a second argument, a case first
// maps shared memory, which selects ordered code.
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "tests/linux/guests/signal_tools.h"

static timer_t timer;
static long delay = 20000;  // nanoseconds
static volatile long rounds;
static volatile int signals_left;
static void (*look)(const greg_t*);

static void start_timer(void) {
  CHECK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {delay / 1000000000, delay % 1000000000}},
                      NULL) == 0);
}

// The next signal comes as soon as the program can get anywhere, however slow the machine is.
static void on_timer(int number, siginfo_t* info, void* context) {
  (void)number, (void)info;
  static long rounds_before;
  look(((ucontext_t*)context)->uc_mcontext.gregs);
  __asm__ volatile(
      ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15;"
      "vpcmpeqd %ymm\\n, %ymm\\n, %ymm\\n; vpaddd %ymm\\n, %ymm0, %ymm\\n; .endr; fldpi; fmul %st, %st; fstp "
      "%st");
  const int has_run = rounds != rounds_before;
  rounds_before = rounds;
  delay += has_run ? -delay / 32 : delay / 4 + 1;
  if (has_run) --signals_left;
  if (signals_left > 0) start_timer();
}

static void interrupt(void (*round)(void), void (*handler)(const greg_t*), int signals) {
  if (look == NULL) {
    if (arguments[1] != NULL && arguments[2] != NULL)
      CHECK(mmap(NULL, kPage, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    CHECK(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0);
    handle(SIGALRM, on_timer, 0);
  }
  look = handler;
  round();
  signals_left = signals;
  start_timer();
  for (; signals_left > 0; ++rounds) round();
}

// A scene is a few instructions that work on the memory at rdi. What they leave in registers is put after it.
struct Scene {
  const char* text;
  void (*run)(void*);
  const void* start;
  size_t size;  // of the memory that it uses
};
extern const struct Scene __start_scenes[], __stop_scenes[];

#define SCENE(size, text)                                                                              \
  __asm__(                                                                                             \
      ".pushsection .text; 1: .cfi_startproc; push %rbx; mov $0x1234, %ebx; mov $3, %ecx;"             \
      "mov inputs(%rip), %rax; mov inputs + 8(%rip), %rdx; vmovdqu seed(%rip), %ymm0; vmovdqu seed + " \
      "32(%rip), %ymm1;"                                                                               \
      "vmovdqu mask(%rip), %ymm2; lea 8(%rdi), %rsi; stc; 2:" text                                     \
      "; mov %rax, 512(%rdi); mov %rdx, 520(%rdi); mov %rbx, 528(%rdi);"                               \
      "vmovdqu %ymm0, 544(%rdi); pop %rbx; ret; .cfi_endproc;"                                         \
      ".section .rodata; 3: .asciz \"" text                                                            \
      "\";"                                                                                            \
      ".section scenes, \"aw\"; .balign 8; .quad 3b, 1b, 2b, " #size "; .popsection")

__asm__(
    ".pushsection .rodata; seed: .double 1.5, 2.5, 3.5, 4.5, 0.1, 0.2, 0.3, 0.4;"
    "mask: .long -1, 0, -1, -1, 0, -1, -1, -1; .popsection");

// Updates.
SCENE(16, "incq (%rdi)");
SCENE(16, "adc %ebx, (%rdi)");
SCENE(16, "notb (%rdi)");
SCENE(16, "rolw %cl, (%rdi)");
SCENE(16, "shld $5, %rbx, (%rdi)");
SCENE(16, "btc %ecx, (%rdi)");
SCENE(16, "xadd %rbx, (%rdi)");
SCENE(16, "xchg %rbx, (%rdi)");
SCENE(16, "cmpxchg %rbx, (%rdi)");
SCENE(16, "lock incq (%rdi)");
SCENE(16, "lock negl (%rdi)");
SCENE(16, "lock bts %ecx, (%rdi)");
SCENE(16, "lock xadd %ebx, 2(%rdi)");
SCENE(32, "lock addl $1, 14(%rdi)");
SCENE(16, "lock cmpxchg %rbx, (%rdi)");
SCENE(16, "lock cmpxchg %ebx, 1(%rdi)");
SCENE(16, "lock cmpxchg8b (%rdi)");
SCENE(16, "lock cmpxchg16b (%rdi)");
// Several accesses, or an access and a check.
SCENE(16, "push (%rdi); pop %rax");
SCENE(16, "movsq; sub $8, %rdi");
SCENE(16, "cmpsb; setb %al; dec %rdi");
SCENE(16, "divq (%rdi)");
SCENE(64, "vpaddd 4(%rdi), %ymm0, %ymm0");
SCENE(32, "vmovdqa (%rdi), %ymm0");
SCENE(64, "vmovdqu %ymm0, 8(%rdi)");
SCENE(32, "vmaskmovps (%rdi), %ymm2, %ymm0");
SCENE(32, "vpmaskmovd %ymm0, %ymm2, (%rdi)");
SCENE(32, "maskmovdqu %xmm1, %xmm0");
SCENE(16, "fldt (%rdi); fstpt 544(%rdi); vmovdqu 544(%rdi), %xmm0; vmovq %xmm0, %xmm0");
SCENE(32, "fnstenv (%rdi); movq $0, 12(%rdi); movq $0, 20(%rdi); movw $0, 4(%rdi)");
// What the optimiser pairs, moves and fuses.
SCENE(16, "mov (%rdi), %rbx; add %rbx, 8(%rdi)");
SCENE(32, "mov %rbx, (%rdi); mov %rcx, 8(%rdi); incq 16(%rdi)");
SCENE(32, "movsd (%rdi), %xmm0; addsd 8(%rdi), %xmm0; mulsd 16(%rdi), %xmm0; subsd 24(%rdi), %xmm0");
SCENE(64, "vmovupd (%rdi), %ymm0; vaddpd %ymm1, %ymm0, %ymm0; vmulpd 32(%rdi), %ymm0, %ymm0");
SCENE(64, "vpaddd (%rdi), %ymm0, %ymm0; vpxor %ymm1, %ymm0, %ymm0; vpsubd 32(%rdi), %ymm0, %ymm0");
SCENE(32, "fldl (%rdi); faddl 8(%rdi); fmull 16(%rdi); fstpl 24(%rdi)");
// Values that wait in the host's vector temporaries.
SCENE(16, ".rept 6; vpaddd %ymm1, %ymm0, %ymm0; mov seed(%rip), %eax; vpxor %ymm0, %ymm1, %ymm1; .endr");

enum { kMemoryWords = 64, kWords = kMemoryWords + 8 };
static const struct Scene* scene;
static _Alignas(64) uint64_t memory[kWords];
__attribute__((used)) static uint64_t inputs[2][kMemoryWords];
static uint64_t outputs[2][kWords];
static volatile int replaced, replacements;

static void copy_words(volatile uint64_t* to, const uint64_t* from, size_t count) {
  for (size_t i = 0; i < count; ++i) to[i] = from[i];
}

static void expect_words(const uint64_t* expected, size_t first, size_t count, const char* complaint) {
  for (size_t i = first; i < first + count; ++i) {
    if (((volatile uint64_t*)memory)[i] == expected[i]) continue;
    dprintf(STDOUT_FILENO, "%s: %s\n", scene->text, complaint);
    _exit(1);
  }
}

// Before the scene, it must have stored nothing, and it must go on to load what is put there now.
static void replace_input(const greg_t* registers) {
  if (registers[REG_RIP] != (greg_t)scene->start || replaced) return;
  expect_words(inputs[0], 0, scene->size / 8, "stored before the signal");
  copy_words(memory, inputs[1], scene->size / 8);
  replaced = 1;
  ++replacements;
}

static void play(void) {
  replaced = 0;
  copy_words(memory, inputs[0], scene->size / 8);
  scene->run(memory);
  expect_words(outputs[replaced], 0, scene->size / 8, "wrong memory");
  expect_words(outputs[replaced], kMemoryWords, kWords - kMemoryWords, "wrong registers");
}

CASE(instructions_are_whole) {
  for (int i = 0; i < kMemoryWords; ++i) {
    // Ordinary floats, falling so that the division fits, whose low bytes compare differently in the two.
    inputs[0][i] = 0x40c0123456789ab0 - i * 0x0001010101010101;
    inputs[1][i] = 0x41d0fedcba987650 + i * 0x0001020304050607;
  }
  for (scene = __start_scenes; scene != __stop_scenes; ++scene) {
    for (int which = 0; which < 2; ++which) {
      copy_words(memory, inputs[which], kMemoryWords);
      scene->run(memory);
      copy_words(outputs[which], memory, kWords);
    }
    interrupt(play, replace_input, 150);
  }
  // A real processor may never stop there.
  CHECK(replacements > 0 || getenv("QEMU_SINGLESTEP") == NULL);
}

enum { kStringSize = 150 };
static volatile uint8_t source[kStringSize], target[kStringSize];
static volatile uint8_t generation;
static volatile long done_when_changed;
extern const char at_string_move[];

// The bytes below rdi are moved, and no others are either loaded or stored.
static void change_source(const greg_t* registers) {
  if (registers[REG_RIP] != (greg_t)at_string_move || done_when_changed != kStringSize) return;
  const long done = done_when_changed = kStringSize - registers[REG_RCX];
  CHECK(registers[REG_RDI] == (greg_t)(target + done) && registers[REG_RSI] == (greg_t)(source + done));
  for (long i = 0; i < kStringSize; ++i) CHECK((target[i] == generation) == (i < done));
  memset((void*)source, generation + 1, kStringSize);
}

__attribute__((noipa)) static void move_string(void) {
  memset((void*)source, generation += 2, kStringSize);
  done_when_changed = kStringSize;
  volatile void *from = source, *to = target;
  size_t size = kStringSize;
  __asm__ volatile("at_string_move: rep movsb" : "+S"(from), "+D"(to), "+c"(size) : : "memory");
  const long done = done_when_changed;
  CHECK(done == kStringSize || target[done] == (uint8_t)(generation + 1));
}

CASE(a_string_move_stops_between_elements) { interrupt(move_string, change_source, 1000); }

static sem_t semaphore;
static volatile int handler_posts;

static void post(const greg_t* registers) {
  (void)registers;
  CHECK(sem_post(&semaphore) == 0);
  ++handler_posts;
}

static void post_and_take(void) { CHECK(sem_post(&semaphore) == 0 && sem_trywait(&semaphore) == 0); }

CASE(a_handler_posts_to_a_busy_semaphore) {
  CHECK(sem_init(&semaphore, 0, 0) == 0);
  interrupt(post_and_take, post, 500);
  int value = 0;
  CHECK(sem_getvalue(&semaphore, &value) == 0 && value == handler_posts);
}
