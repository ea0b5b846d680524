#pragma once

#include <signal.h>
#include <sys/time.h>

#include "tests/linux/guests/cases.h"

// Of a context's gregs.
enum {
  kIp = BY_WIDTH(REG_RIP, REG_EIP),
  kSp = BY_WIDTH(REG_RSP, REG_ESP),
  kAx = BY_WIDTH(REG_RAX, REG_EAX),
  kBx = BY_WIDTH(REG_RBX, REG_EBX),
};

static inline void handle(int number, void (*handler)(int, siginfo_t*, void*), int flags) {
  const struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
  CHECK(sigaction(number, &action, NULL) == 0);
}

static inline sigset_t only(int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  return set;
}

static inline void change_mask(int how, int number) {
  const sigset_t set = only(number);
  CHECK(sigprocmask(how, &set, NULL) == 0);
}

static inline int is_blocked(int number) {
  sigset_t set;
  CHECK(sigprocmask(SIG_BLOCK, NULL, &set) == 0);
  return sigismember(&set, number);
}

static inline void tick_every(long microseconds) {
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL) == 0);
}
