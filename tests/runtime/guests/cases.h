// A guest is a set of cases, of which its argument names one; with none, it lists them.
// A case that fails says where, and exits with 1.
#pragma once

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPECT(condition)                                                                   \
  do {                                                                                      \
    if (!(condition)) {                                                                     \
      fprintf(stderr, "%s:%d: not %s (errno %d)\n", __FILE__, __LINE__, #condition, errno); \
      _exit(1);                                                                             \
    }                                                                                       \
  } while (0)

struct Case {
  const char* name;
  void (*run)(void);
};

#define CASE(name)                                                                              \
  static void name(void);                                                                       \
  __attribute__((used, section("cases"))) static const struct Case case_##name = {#name, name}; \
  static void name(void)

enum { kPage = 4096, kReadWrite = PROT_READ | PROT_WRITE, kAllAccess = kReadWrite | PROT_EXEC };

static inline uint8_t* map_fresh(void* address, size_t size, int protection, int flags) {
  uint8_t* memory = mmap(address, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  EXPECT(memory != MAP_FAILED);
  return memory;
}

int main(int argc, char** argv) {
  extern const struct Case __start_cases[], __stop_cases[];
  for (const struct Case* next = __start_cases; next != __stop_cases; ++next) {
    if (argc == 1) puts(next->name);
    if (argc == 1 || strcmp(next->name, argv[1]) != 0) continue;
    next->run();
    return 0;
  }
  return argc == 1 ? 0 : 2;
}
