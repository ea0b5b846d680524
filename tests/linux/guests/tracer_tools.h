#pragma once

#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "tests/linux/guests/signal_tools.h"

#define CALL_STOP (SIGTRAP | 0x80)
#define EVENT(name) (PTRACE_EVENT_##name << 8 | SIGTRAP)

// Checks that the thread's next stop is this one.
#define EXPECT_STOP(thread, stop) CHECK(is_stop(wait_for(thread), stop))
// The same, after a request that lets it go.
#define RUN_TO(thread, request, stop) (CHECK(ptrace(request, thread, 0, 0) == 0), EXPECT_STOP(thread, stop))

static inline int is_stop(int status, int stop) {
  if (status != W_STOPCODE(stop)) dprintf(STDOUT_FILENO, "wait status %#x\n", status);
  return status == W_STOPCODE(stop);
}

static inline pid_t start_child(void (*body)(void)) {
  const pid_t child = fork();
  if (child == 0) {
    body();
    _exit(0);
  }
  return child;
}

// A child that is stopped just before `body`.
static inline pid_t start_traced(void (*body)(void), long options) {
  const pid_t child = fork();
  if (child == 0) {
    CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && syscall(SYS_kill, getpid(), SIGSTOP) == 0);
    body();
    _exit(0);
  }
  EXPECT_STOP(child, SIGSTOP);
  CHECK(ptrace(PTRACE_SETOPTIONS, child, 0, options | PTRACE_O_EXITKILL) == 0);
  return child;
}

static inline struct user_regs_struct registers_of(pid_t thread) {
  struct user_regs_struct registers;
  CHECK(ptrace(PTRACE_GETREGS, thread, 0, &registers) == 0);
  return registers;
}

static inline void set_registers(pid_t thread, const struct user_regs_struct* registers) {
  CHECK(ptrace(PTRACE_SETREGS, thread, 0, registers) == 0);
}

static inline unsigned long message_of(pid_t thread) {
  unsigned long message = 0;
  CHECK(ptrace(PTRACE_GETEVENTMSG, thread, 0, &message) == 0);
  return message;
}

static inline siginfo_t info_of(pid_t thread) {
  siginfo_t info;
  CHECK(ptrace(PTRACE_GETSIGINFO, thread, 0, &info) == 0);
  return info;
}

// Its wait status.
static inline int run_to_end(pid_t child, long signal) {
  CHECK(ptrace(PTRACE_CONT, child, 0, signal) == 0);
  return wait_for(child);
}
