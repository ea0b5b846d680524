// A guest of this folder prints what the processor does in the scene that its argument names.
#pragma once

#include <signal.h>
#include <string.h>

enum { kPage = 4096 };

#define SCENE(name) \
  if (argc == 2 && strcmp(argv[1], #name) == 0) return name(), 0

static inline void on_signal(int number, void (*handler)(int, siginfo_t*, void*)) {
  const struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO};
  sigaction(number, &action, NULL);
}
