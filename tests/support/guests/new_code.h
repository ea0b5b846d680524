#pragma once

#include <string.h>
#include <sys/mman.h>

// Generates a function that returns `number`, and calls it.
static inline int run_new_code(int number) {
  unsigned char* code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  code[0] = 0xb8;  // mov eax, number; ret
  memcpy(code + 1, &number, sizeof number);
  code[5] = 0xc3;
  return ((int (*)(void))code)();
}
