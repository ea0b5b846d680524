// Makes seccomp filters for the cases.
#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "tests/linux/guests/cases.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define LOAD_HIGH(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + 4)
#define RETURN(result) BPF_STMT(BPF_RET | BPF_K, result)
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define ON(value, result) SKIP_UNLESS(value, 1), RETURN(result)
#define ALLOW(call) ON(SYS_##call, SECCOMP_RET_ALLOW)
#define ERROR(number) (SECCOMP_RET_ERRNO | (number))

#define TRY_FILTER(flags, ...) \
  try_filter(flags, (struct sock_filter[]){__VA_ARGS__}, sizeof((struct sock_filter[]){__VA_ARGS__}) / 8)
#define FILTER(...) CHECK(TRY_FILTER(0, __VA_ARGS__) == 0)

static inline long try_filter(unsigned flags, struct sock_filter* instructions, size_t count) {
  // A second try may be against the first filter.
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){count, instructions});
}

static inline void answer_call(unsigned number, unsigned result) {
  FILTER(LOAD(nr), ON(number, result), RETURN(SECCOMP_RET_ALLOW));
}
