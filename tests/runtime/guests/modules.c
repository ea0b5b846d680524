// PE files, put in place as their loaders do, and modules whose code is changed.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

#include "tests/runtime/guests/cases.h"

enum { kReadRun = PROT_READ | PROT_EXEC };

// See sample_dll.S.
enum {
  kAnswer = 0x1000,
  kStep = 0x1200,
  kRelative = 0x1300,
  kAbsolute = 0x1400,
  kOutside = 0x1500,
  kExtra = 0x2000,
  kSize = 0x3000,
};
static const uint64_t kPreferredBase = 0x180000000;

static int call(void* code) { return ((int (*)(void))code)(); }
static uint8_t* address_from(void* code) { return ((uint8_t* (*)(void))code)(); }

static int open_sample(void) {
  char path[4096] = "";
  EXPECT(readlink("/proc/self/exe", path, sizeof path - 16) > 0);
  strcpy(strrchr(path, '/'), "/sample.dll");
  const int file = open(path, O_RDONLY);
  EXPECT(file >= 0);
  return file;
}

// With no free room below it.
static uint8_t* reserve(void) { return map_fresh(NULL, 64 << 20, PROT_NONE, MAP_NORESERVE) + (32 << 20); }

static void map_page(uint8_t* base, int offset, int protection, int file) {
  EXPECT(mmap(base + offset, kPage, protection, MAP_PRIVATE | MAP_FIXED, file, offset) == base + offset);
}

static void relocate(uint8_t* base, int offset) {
  uint64_t address;
  memcpy(&address, base + offset, sizeof address);
  address += (uintptr_t)base - kPreferredBase;
  memcpy(base + offset, &address, sizeof address);
}

static void check_sample(uint8_t* base) {
  EXPECT(call(base + kAnswer) == 42 && address_from(base + kRelative) == base + kExtra);
  EXPECT(address_from(base + kOutside) == base - (16 << 20));
}

// As .NET does it.
static uint8_t* map_sample(uint8_t* base) {
  const int file = open_sample();
  map_page(base, 0, PROT_READ, file);
  map_page(base, kAnswer, kReadRun, file);
  map_page(base, kExtra, kReadWrite, file);
  EXPECT(close(file) == 0);
  relocate(base, kExtra + 8);
  return base;
}

// As Wine does, for a file whose sections are not aligned to pages. The code can be written still.
static uint8_t* copy_sample(uint8_t* base, int maps_headers) {
  const int file = open_sample();
  EXPECT(mprotect(base, kSize, kAllAccess) == 0);
  if (maps_headers) map_page(base, 0, kReadWrite, file);
  for (int offset = maps_headers ? kPage : 0; offset < kSize; offset += kPage)
    EXPECT(pread(file, base + offset, kPage, offset) == kPage);
  EXPECT(close(file) == 0);
  relocate(base, kExtra + 8);
  return base;
}

static void seal_code(uint8_t* base) { EXPECT(mprotect(base + kAnswer, kPage, kReadRun) == 0); }

CASE(pe_mapped) {
  check_sample(map_sample(reserve()));
  check_sample(map_sample(reserve()));
}

CASE(pe_copied) {
  for (int maps_headers = 0; maps_headers < 2; ++maps_headers) {
    uint8_t* base = copy_sample(reserve(), maps_headers);
    relocate(base, kAbsolute + 2);
    seal_code(base);
    check_sample(base);
  }
}

CASE(pe_relocated_code) {
  uint8_t* base = copy_sample(reserve(), 1);
  relocate(base, kAbsolute + 2);
  seal_code(base);
  check_sample(base);
  EXPECT(address_from(base + kAbsolute) == base + kExtra);
}

CASE(pe_changed) {
  uint8_t* base = copy_sample(reserve(), 1);
  check_sample(base);
  base[kStep + 2] = 2;
  EXPECT(call(base + kAnswer) == 82);
  seal_code(base);
  EXPECT(call(base + kAnswer) == 82);

  // Other code in the same place, under the same headers.
  check_sample(map_sample(base));
  uint8_t* other = map_fresh(base + kAnswer, kPage, kReadWrite, MAP_FIXED);
  memcpy(other, "\xb8\x07\0\0\0\xc3", 6);
  seal_code(base);
  EXPECT(call(base + kAnswer) == 7);
}

static sigjmp_buf recovery;
static void recover(int number) { siglongjmp(recovery, number); }

static int faults(void* code) {
  signal(SIGSEGV, recover);
  if (sigsetjmp(recovery, 1) != 0) return 1;
  // Zeros are `add [rax], al`, and this makes rax 0.
  ((int (*)(int, ...))code)(0);
  return 0;
}

CASE(pe_discarded) {
  uint8_t* base = copy_sample(reserve(), 1);
  seal_code(base);
  check_sample(base);
  EXPECT(madvise(base + kAnswer, kPage, MADV_DONTNEED) == 0 && faults(base + kRelative));
  check_sample(map_sample(base));
  EXPECT(mprotect(base + kAnswer, kPage, PROT_READ) == 0 && faults(base + kRelative));
  seal_code(base);
  check_sample(base);
  EXPECT(munmap(base + kAnswer, kPage) == 0 && faults(base + kRelative));
}

// The first two share a page. The others are on the next, and a translation of each may take in something of
// `hooked`: its body, or that it has no use for the flags.
int hooked(void);
int neighbour(void);
int caller(void);
int caller_with_carry(void);
int spin(atomic_int* entered);
#define FUNCTION(name, body) \
  ".p2align 5; .type " #name ", @function; " #name ": " body "; .size " #name ", . - " #name "\n"
__asm__(".text; .p2align 12\n"                                                 //
        FUNCTION(hooked, "xor %eax, %eax; add $1, %eax; ret; .skip 16, 0x90")  //
        FUNCTION(neighbour, "mov $5, %eax; ret")                               //
        FUNCTION(spin, "1: movl $1, (%rdi); jmp 1b; mov $9, %eax; ret")        //
        ".p2align 12\n"                                                        //
        FUNCTION(caller, "call hooked; add $10, %eax; ret")                    //
        FUNCTION(caller_with_carry, "xor %eax, %eax; cmp $1, %eax; call hooked; add $0, %eax; ret"));

static void protect_page_of(void* code, int protection) {
  EXPECT(mprotect((void*)((uintptr_t)code & -kPage), kPage, protection) == 0);
}

static void patch(void* code, const void* bytes, size_t size) {
  protect_page_of(code, kAllAccess);
  memcpy(code, bytes, size);
  protect_page_of(code, kReadRun);
}

CASE(hook_and_unhook) {
  uint8_t original[8];
  memcpy(original, hooked, sizeof original);
  for (int round = 0; round < 3; ++round) {
    EXPECT(caller() == 11 && caller_with_carry() == 1 && neighbour() == 5);
    patch(hooked, "\xb8\x02\0\0\0\x83\xd0\0\xc3", 9);  // mov eax, 2; adc eax, 0; ret
    for (int i = 0; i < 1000; ++i) EXPECT(caller_with_carry() == 3 && neighbour() == 5);
    patch(hooked, original, sizeof original);
  }
}

CASE(hook_left_writable) {
  EXPECT(caller() == 11);
  protect_page_of(hooked, kAllAccess);
  for (uint8_t value = 2; value < 6; ++value) {
    ((volatile uint8_t*)hooked)[4] = value;
    EXPECT(caller() == 10 + value && neighbour() == 5);
  }
}

CASE(hook_through_proc) {
  EXPECT(caller() == 11);
  const int memory = open("/proc/self/mem", O_RDWR);
  // qemu-user has no such writes.
  if (pwrite(memory, "\x07", 1, (off_t)hooked + 4) != 1) return;
  EXPECT(caller() == 17);
  patch(neighbour, "\xb8\x06", 2);
  EXPECT(caller() == 17 && neighbour() == 6);
}

static atomic_int entered, latest, finished;

static void* run_spin(void* unused) {
  EXPECT(spin(&entered) == 9);
  return unused;
}

static void* keep_calling(void* unused) {
  while (!finished) {
    const int least = latest;
    __asm__ volatile("cpuid" : : "a"(0) : "rbx", "rcx", "rdx", "memory");
    EXPECT(caller() >= 10 + least && neighbour() == 5);
  }
  return unused;
}

CASE(hook_under_threads) {
  pthread_t threads[3];
  for (int i = 0; i < 3; ++i)
    EXPECT(pthread_create(threads + i, NULL, i == 0 ? run_spin : keep_calling, NULL) == 0);
  while (!entered) sched_yield();
  patch((uint8_t*)spin + 7, "", 1);
  EXPECT(pthread_join(threads[0], NULL) == 0);
  for (uint8_t value = 2; value < 30; ++value) {
    patch((uint8_t*)hooked + 4, &value, 1);
    latest = value;
    usleep(500);
  }
  finished = 1;
  for (int i = 1; i < 3; ++i) EXPECT(pthread_join(threads[i], NULL) == 0);
}

static long replacement(void) { return 77; }

CASE(hook_the_c_library) {
  uint8_t jump[12] = {0x48, 0xb8, [10] = 0xff, 0xe0};  // mov rax, replacement; jmp rax
  long (*const target)(void) = replacement;
  memcpy(jump + 2, &target, sizeof target);
  long (*volatile const victim)(void) = dlsym(RTLD_DEFAULT, "gethostid");
  patch(victim, jump, sizeof jump);
  char text[32];
  EXPECT(snprintf(text, sizeof text, "%ld %g", victim(), strtod("1.5", NULL)) > 0 &&
         strcmp(text, "77 1.5") == 0);
}
