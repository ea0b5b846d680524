// Old calls that AArch64 never had, in terms of their successors.
#include <fcntl.h>
#include <sys/time.h>
#include <utime.h>

#include <array>

#include "loader/base/guest_copy.h"
#include "loader/linux/calls.h"
#include "loader/linux/host_call.h"

namespace transom::os {
namespace {

constexpr long kMicrosecondsPerSecond = 1'000'000;

}  // namespace

long sys_access(Address path, int mode) { return host_call(SYS_faccessat, AT_FDCWD, path, mode); }

long sys_rename(Address from, Address to) { return host_call(SYS_renameat, AT_FDCWD, from, AT_FDCWD, to); }

long sys_mkdir(Address path, int mode) { return host_call(SYS_mkdirat, AT_FDCWD, path, mode); }

long sys_rmdir(Address path) { return host_call(SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR); }

long sys_link(Address from, Address to) { return host_call(SYS_linkat, AT_FDCWD, from, AT_FDCWD, to, 0); }

long sys_unlink(Address path) { return host_call(SYS_unlinkat, AT_FDCWD, path, 0); }

long sys_symlink(Address target, Address path) { return host_call(SYS_symlinkat, target, AT_FDCWD, path); }

long sys_chmod(Address path, int mode) { return host_call(SYS_fchmodat, AT_FDCWD, path, mode); }

long sys_chown(Address path, unsigned user, unsigned group) {
  return host_call(SYS_fchownat, AT_FDCWD, path, user, group, 0);
}

long sys_lchown(Address path, unsigned user, unsigned group) {
  return host_call(SYS_fchownat, AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW);
}

long sys_mknod(Address path, int mode, unsigned device) {
  return host_call(SYS_mknodat, AT_FDCWD, path, mode, device);
}

long sys_utime(Address path, Address times) {
  if (times == 0) return sys_utimes(path, 0);
  const auto seconds = read_guest<utimbuf>(times);
  if (!seconds) return -EFAULT;
  const timespec exact[2] = {{seconds->actime, 0}, {seconds->modtime, 0}};
  return host_call(SYS_utimensat, AT_FDCWD, path, exact, 0);
}

long sys_utimes(Address path, Address times) { return sys_futimesat(AT_FDCWD, path, times); }

long sys_futimesat(int directory, Address path, Address times) {
  if (times == 0) return host_call(SYS_utimensat, directory, path, nullptr, 0);
  const auto coarse = read_guest<std::array<timeval, 2>>(times);
  if (!coarse) return -EFAULT;
  timespec exact[2];
  timespec* next = exact;
  for (const timeval& time : *coarse) {
    if (time.tv_usec < 0 || time.tv_usec >= kMicrosecondsPerSecond) return -EINVAL;
    *next++ = {time.tv_sec, time.tv_usec * 1000};
  }
  return host_call(SYS_utimensat, directory, path, exact, 0);
}

long sys_alarm(unsigned seconds) {
  const itimerval timer = {.it_interval = {}, .it_value = {seconds, 0}};
  itimerval old = {};
  sys(SYS_setitimer, ITIMER_REAL, &timer, &old);
  // To the nearest second, but an alarm that was set never reads as none.
  const timeval& left = old.it_value;
  const bool round_up = left.tv_usec >= kMicrosecondsPerSecond / 2 || (left.tv_sec == 0 && left.tv_usec != 0);
  return left.tv_sec + (round_up ? 1 : 0);
}

long sys_getpgrp() { return sys(SYS_getpgid, 0); }

long sys_inotify_init() { return sys(SYS_inotify_init1, 0); }

long sys_eventfd(unsigned count) { return sys(SYS_eventfd2, count, 0); }

long sys_signalfd(int fd, Address mask, uint64_t mask_size) {
  return sys(SYS_signalfd4, fd, mask, mask_size, 0);
}

}  // namespace transom::os
