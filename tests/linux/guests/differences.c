// Where a guest under Transom is meant to differ from one on a real processor.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "tests/linux/guests/cases.h"

ROLE(refusals) {
  struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  const struct sock_fprog filter = {1, &allow};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK_FAILS(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter), EINVAL);
  CHECK_FAILS(syscall(SYS_pkey_alloc, 0, 0), ENOSYS);
}

ROLE(avx512) { __asm__ volatile(".byte 0x62, 0xf1, 0x7d, 0x48, 0xef, 0xc0"); }  // vpxord %zmm0, %zmm0, %zmm0

ROLE(trap) { __builtin_trap(); }

ROLE(open_odd_name) { CHECK_FAILS(syscall(SYS_open, "no\n\"such\"", 0, 0), ENOENT); }

ROLE(close_standard_error) {
  CHECK(close(STDERR_FILENO) == 0 && dup(STDOUT_FILENO) == STDERR_FILENO);
  for (int fd = 3; fd < 1024; ++fd) close(fd);
}

ROLE(print_files) {
  for (char** path = arguments + 2; *path != NULL; ++path) {
    size_t size = 1;
    const char* text = access(*path, R_OK) == 0 ? get_file(*path, &size) : "-";
    CHECK(write(STDOUT_FILENO, text, size) == (ssize_t)size);
  }
}

ROLE(become) { CHECK(execv(arguments[2], arguments + 2) == 0); }

ROLE(give_up_after_refusal) {
  CHECK_FAILS(syscall(SYS_ustat, 0, (char[32]){0}), ENOSYS);
  if (strcmp(arguments[2], "abort") == 0) abort();
  for (int i = 0; strcmp(arguments[2], "later") == 0 && i < 100; ++i) getppid();
  exit(strcmp(arguments[2], "succeed") != 0);
}

ROLE(give_up_after_ioctl) {
  CHECK_FAILS(ioctl(STDOUT_FILENO, _IOWR('z', 1, long), &(long){0}), ENOTTY);
  exit(1);
}

static void die_again(int number) { raise(number); }

ROLE(avx512_with_crash_handler) {
  sysv_signal(SIGILL, die_again);
  avx512();
}
