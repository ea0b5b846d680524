// One process that runs in both modes.
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/processor/guests/scenes.h"

enum { kCode32 = 0x23, kData = 0x2b, kCode64 = 0x33 };

static char low_stack[16 * kPage];

// Gives eax from a function that ends in `lret`, and takes `argument` there.
static uint32_t far_call(uint16_t selector, const void* function, uint32_t argument) {
  static struct __attribute__((packed)) {
    uint32_t offset;
    uint16_t selector;
  } pointer;
  pointer.offset = (uintptr_t)function;
  pointer.selector = selector;
  __asm__ volatile("mov %%rsp, %%r12; mov %2, %%rsp; lcall *%1; mov %%r12, %%rsp"
                   : "+a"(argument)
                   : "m"(pointer), "r"(low_stack + sizeof low_stack)
                   : "rbx", "rbp", "rcx", "rdx", "rsi", "rdi", "r12", "xmm0", "xmm1", "memory", "cc");
  return argument;
}

#define FUNCTION_32(name, text) \
  extern const char name[];     \
  __asm__(".pushsection .text; .code32\n" #name ": " text "; lret; .code64; .popsection")

static void* map_at(uintptr_t address, int protection) {
  return mmap((void*)address, kPage, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
}

// 0x40 is `inc %eax` in one mode, and a prefix in the other.
FUNCTION_32(two_faced, "mov $1f, %ecx; call *%ecx; lret; 1: .byte 0x40, 0x90; ret");

static void same_bytes(void) {
  uint32_t sums[2] = {0};
  for (int i = 0; i < 1000; i++) {
    sums[0] = far_call(kCode32, two_faced, sums[0]);
    sums[1] = far_call(kCode64, two_faced, sums[1]);
  }
  printf("%u %u\n", sums[0], sums[1]);
}

FUNCTION_32(load_below, "mov -16(%eax), %eax");
FUNCTION_32(load_indexed, "mov $0x40000000, %ecx; mov -16(%eax, %ecx, 4), %eax");
FUNCTION_32(load_with_small_index, "movzwl %ax, %ecx; or $-16, %eax; mov (%eax, %ecx, 2), %eax");
FUNCTION_32(push_below_zero,
            "mov %esp, %ecx; xor %esp, %esp; push %eax; pop %eax; add %esp, %eax; mov %ecx, %esp");

static void wrapping(void) {
  uint32_t* top = map_at(0xfffff000, PROT_READ | PROT_WRITE | PROT_EXEC);
  top[1022] = 77;
  printf("%u %u ", far_call(kCode32, load_below, 8), far_call(kCode32, load_indexed, 8));
  uint32_t* bottom = map_at(0x1e000, PROT_READ | PROT_WRITE);
  bottom[1020] = 66;
  printf("%u ", far_call(kCode32, load_with_small_index, 0xf800));
  const uint32_t popped = far_call(kCode32, push_below_zero, 5);
  printf("%u %u ", popped, top[1023]);
  // A jump forwards, past the end of the addresses.
  uint8_t* code = (uint8_t*)top;
  const uint32_t distance = (uintptr_t)two_faced - (uintptr_t)(code + 5);
  code[0] = 0xe9;
  memcpy(code + 1, &distance, sizeof distance);
  printf("%u\n", far_call(kCode32, code, 41));
}

static void skip_fault(int number, siginfo_t* info, void* context) {
  greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
  printf("signal %d trap %lld cs %llx address %p\n", number, registers[REG_TRAPNO],
         registers[REG_CSGSFS] & 0xffff, info->si_addr);
  registers[REG_RIP] = (uint32_t)registers[REG_RDX];
}

FUNCTION_32(faulty,
            "mov $1f, %edx; mov $-4, %ecx; mov 12(%ecx), %ecx\n"
            "1: mov $2f, %edx; push $3; push $1; bound %eax, (%esp)\n"
            "2: mov $3f, %edx; add $8, %esp; mov $0x7f, %cl; inc %cl; into\n"
            "3: inc %eax");

static void faults(void) {
  on_signal(SIGSEGV, skip_fault);
  printf("%u\n", far_call(kCode32, faulty, 9));
}

// Divides by 3 with 53 bits, many times over, and gives MXCSR.
FUNCTION_32(x87_then_mxcsr,
            "push $0x27f; fldcw (%esp); movl $3, (%esp); mov $10, %ecx\n"
            "1: fld1; fidivl (%esp); fstps -8(%esp); loop 1b\n"
            "test %eax, %eax; jz 2f; cvtsi2ss %eax, %xmm0; cvtsi2ssl (%esp), %xmm1; divss %xmm1, %xmm0\n"
            "2: stmxcsr (%esp); pop %eax; fninit");

static void separate_flags(void) {
  uint32_t seen[6];
  const uint32_t dividends[] = {0, 6, 7};
  for (int i = 0; i < 3; i++) {
    seen[2 * i] = far_call(kCode32, x87_then_mxcsr, dividends[i]);
    seen[2 * i + 1] = __builtin_ia32_stmxcsr();
  }
  for (int i = 0; i < 6; i++) printf("%x%c", seen[i], i < 5 ? ' ' : '\n');
}

int main(int argc, char** argv) {
  __asm__ volatile("mov %0, %%ds; mov %0, %%es" : : "r"(kData));
  SCENE(same_bytes);
  SCENE(wrapping);
  SCENE(faults);
  SCENE(separate_flags);
  return 2;
}
