// Thousands of different instructions that each access misaligned memory, in a process with a second thread.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define SITES 4500
#define TEXT(x) #x
#define REPEAT(count, code) ".rept " TEXT(count) "; " code "; .endr;"

// Adds up the number at rdi once for each site, and keeps the sum beside it.
__asm__(
    ".text; .type add_up, @function; add_up: .cfi_startproc\n"
    "xor %eax, %eax;" REPEAT(SITES, "add (%rdi), %rax")
    "mov %rax, 16(%rdi); movsd 16(%rdi), %xmm0; movsd %xmm0, 32(%rdi); mov 32(%rdi), %rax\n"
    "ret; .cfi_endproc; add_up_end:");
extern const char add_up[] __attribute__((visibility("hidden")));
extern const char add_up_end[] __attribute__((visibility("hidden")));

static _Alignas(16) uint8_t bytes[64];

static void* nothing(void* unused) { return unused; }

int main(int count, char** arguments) {
  pthread_t other;
  if (count != 2 || pthread_create(&other, NULL, nothing, NULL) != 0 || pthread_join(other, NULL) != 0)
    return 1;
  const void* code = add_up;
  if (strcmp(arguments[1], "generated") == 0) {
    const size_t size = add_up_end - add_up;
    code = memcpy(mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                  add_up, size);
  }
  uint8_t* place = bytes + (strcmp(arguments[1], "aligned") == 0 ? 0 : 13);
  const uint64_t number = 0x100000003;
  memcpy(place, &number, sizeof number);
  uint64_t sum = 0;
  for (int round = 0; round < 10; ++round) sum += ((uint64_t (*)(uint8_t*))code)(place);
  printf("%lx\n", sum);
  return 0;
}
