// Calls on files whose structures or flags differ on AArch64, or which it lacks.
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <termios.h>
#include <utime.h>

#include "tests/linux/guests/cases.h"

enum { kSelect = BY_WIDTH(SYS_select, SYS__newselect) };

static void check_against_statx(const struct stat* status, const char* path) {
  struct statx truth;
  CHECK(statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &truth) == 0);
  CHECK(status->st_ino == truth.stx_ino && status->st_nlink == truth.stx_nlink);
  CHECK(status->st_mode == truth.stx_mode && status->st_uid == truth.stx_uid &&
        status->st_gid == truth.stx_gid);
  CHECK(status->st_size == (off_t)truth.stx_size && status->st_blksize == (long)truth.stx_blksize);
  CHECK(status->st_blocks == (blkcnt_t)truth.stx_blocks);
  CHECK(status->st_rdev == (truth.stx_rdev_major << 8 | truth.stx_rdev_minor));
  CHECK(status->st_mtim.tv_sec == truth.stx_mtime.tv_sec &&
        status->st_mtim.tv_nsec == (long)truth.stx_mtime.tv_nsec);
  CHECK(status->st_ctim.tv_sec == truth.stx_ctime.tv_sec &&
        status->st_ctim.tv_nsec == (long)truth.stx_ctime.tv_nsec);
}

CASE(stat_has_the_x86_layout) {
  put_file("file", "12345", 5, 0640);
  CHECK(link("file", "twin") == 0 && symlink("file", "link") == 0);
  struct stat status;
  CHECK(syscall(BY_WIDTH(SYS_stat, SYS_stat64), "link", &status) == 0 && status.st_size == 5 &&
        status.st_nlink == 2);
  check_against_statx(&status, "file");
  CHECK(syscall(BY_WIDTH(SYS_lstat, SYS_lstat64), "link", &status) == 0 && S_ISLNK(status.st_mode));
  check_against_statx(&status, "link");
  CHECK(syscall(BY_WIDTH(SYS_fstat, SYS_fstat64), open("file", O_RDONLY), &status) == 0);
  check_against_statx(&status, "file");
  CHECK(syscall(BY_WIDTH(SYS_newfstatat, SYS_fstatat64), AT_FDCWD, "/dev/zero", &status, 0) == 0 &&
        S_ISCHR(status.st_mode));
  check_against_statx(&status, "/dev/zero");
}

CASE(open_flags_keep_their_meaning) {
  put_file("file", "", 0, 0600);
  CHECK(symlink("file", "link") == 0);
  CHECK_FAILS(syscall(SYS_open, "file", O_DIRECTORY), ENOTDIR);
  CHECK_FAILS(open("link", O_NOFOLLOW), ELOOP);
  CHECK(open("link", 0100000) >= 0);  // the kernel's O_LARGEFILE
  const int both = O_DIRECTORY | O_NOFOLLOW;
  CHECK((fcntl(open(".", both), F_GETFL) & (both | O_DIRECT)) == both);
  int ends[2];
  CHECK(pipe2(ends, O_DIRECT) == 0 && (fcntl(ends[1], F_GETFL) & O_DIRECT));
  CHECK(fcntl(ends[1], F_SETFL, 0) == 0 && !(fcntl(ends[1], F_GETFL) & O_DIRECT));
  CHECK(fcntl(ends[1], F_SETFL, O_DIRECT) == 0 && (fcntl(ends[1], F_GETFL) & O_DIRECT));
}

CASE(legacy_path_calls_work) {
  struct stat status;
  char text[8] = "";
  CHECK(syscall(SYS_mkdir, "folder", 0700) == 0 && syscall(SYS_creat, "folder/a", 0600) >= 0);
  CHECK(syscall(SYS_rename, "folder/a", "a") == 0 && syscall(SYS_rmdir, "folder") == 0);
  CHECK(syscall(SYS_link, "a", "b") == 0 && syscall(SYS_unlink, "a") == 0);
  CHECK_FAILS(syscall(SYS_access, "a", F_OK), ENOENT);
  CHECK(syscall(SYS_symlink, "nowhere", "c") == 0);
  CHECK(syscall(SYS_readlink, "c", text, 3) == 3 && strcmp(text, "now") == 0);
  CHECK(syscall(SYS_lchown, "c", -1, -1) == 0);
  CHECK_FAILS(syscall(SYS_chown, "c", -1, -1), ENOENT);
  CHECK(syscall(SYS_chmod, "b", 0604) == 0 && stat("b", &status) == 0 && (status.st_mode & 0777) == 0604);
  CHECK(syscall(SYS_mknod, "fifo", S_IFIFO | 0600, 0) == 0 && stat("fifo", &status) == 0);
  CHECK(S_ISFIFO(status.st_mode));

  CHECK(syscall(SYS_utime, "b", &(struct utimbuf){10, 20}) == 0 && stat("b", &status) == 0);
  CHECK(status.st_atime == 10 && status.st_mtime == 20);
  CHECK(syscall(SYS_utimes, "b", (struct timeval[]){{1, 2}, {3, 4}}) == 0 && stat("b", &status) == 0);
  CHECK(status.st_mtime == 3 && status.st_mtim.tv_nsec == 4000);
  CHECK_FAILS(syscall(SYS_futimesat, AT_FDCWD, "b", (struct timeval[]){{1, 1000000}, {3, 4}}), EINVAL);
  CHECK(syscall(SYS_utime, "b", NULL) == 0 && stat("b", &status) == 0 && status.st_mtime > 1000000);
}

CASE(legacy_descriptor_calls_work) {
  int ends[2];
  CHECK(syscall(SYS_pipe, ends) == 0);
  CHECK(syscall(SYS_dup2, ends[0], ends[0]) == ends[0] && syscall(SYS_dup2, ends[1], 40) == 40);
  CHECK_FAILS(syscall(SYS_dup2, 41, 41), EBADF);
  struct pollfd wanted = {ends[0], POLLIN, 0};
  CHECK(syscall(SYS_poll, &wanted, 1, 1) == 0);
  fd_set readable;
  FD_ZERO(&readable);
  FD_SET(ends[0], &readable);
  fd_set copy = readable;
  struct timeval timeout = {0, 1000};
  CHECK(syscall(kSelect, ends[0] + 1, &copy, NULL, NULL, &timeout) == 0 && timeout.tv_usec == 0);
  CHECK(write(40, "x", 1) == 1);
  CHECK(syscall(SYS_poll, &wanted, 1, -1) == 1 && wanted.revents == POLLIN);
  timeout = (struct timeval){0, 90000000};
  CHECK(syscall(kSelect, ends[0] + 1, &readable, NULL, NULL, &timeout) == 1 && timeout.tv_sec > 0);
  CHECK_FAILS(syscall(kSelect, 0, NULL, NULL, NULL, &(struct timeval){0, -1}), EINVAL);
  uint64_t count = 0;
  CHECK(read((int)syscall(SYS_eventfd, 7), &count, 8) == 8 && count == 7);
  CHECK(syscall(SYS_inotify_init) >= 0 && syscall(SYS_signalfd, -1, &count, 8) >= 0);
  CHECK(syscall(SYS_getpgrp) == getpgid(0));
  CHECK(syscall(SYS_alarm, 100) == 0);
  const long left = syscall(SYS_alarm, 0);
  CHECK(left > 0 && left <= 100);
}

CASE(old_getdents_has_the_type_last) {
  put_file("some-name", "", 0, 0600);
  char records[512];
  const long size = syscall(SYS_getdents, open(".", O_DIRECTORY), records, sizeof records);
  int seen = 0;
  for (long at = 0; at < size; ++seen) {
    uint16_t length;
    memcpy(&length, records + at + 2 * sizeof(long), sizeof length);
    const char* name = records + at + 2 * sizeof(long) + sizeof length;
    at += length;
    CHECK(name[0] == '.' ? records[at - 1] == DT_DIR
                         : strcmp(name, "some-name") == 0 && records[at - 1] == DT_REG);
  }
  CHECK(seen == 3);
}

CASE(epoll_events_are_packed) {
  enum { kCount = 300 };
  const uint64_t mark = 0xfeedface00000000;
  CHECK_FAILS(syscall(SYS_epoll_create, 0), EINVAL);
  const int epoll = (int)syscall(SYS_epoll_create, 1);
  int ends[2];
  CHECK(pipe(ends) == 0);
  for (int i = 0; i < kCount; ++i) {
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, dup(ends[1]), &(struct epoll_event){EPOLLOUT, {.u64 = mark + i}}) ==
          0);
  }
  static struct epoll_event events[kCount + 1];
  CHECK(epoll_wait(epoll, events, 2, 0) == 2 && events[2].events == 0);
  CHECK(syscall(SYS_epoll_wait, epoll, events, kCount + 1, -1) == kCount && events[kCount].events == 0);
  uint64_t sum = 0;
  for (int i = 0; i < kCount; ++i) {
    CHECK(events[i].events == EPOLLOUT);
    sum += events[i].data.u64 - mark;
  }
  CHECK(sum == kCount * (kCount - 1) / 2);
  CHECK_FAILS(syscall(SYS_epoll_wait, epoll, events, 0, 0), EINVAL);
  CHECK_FAILS(syscall(SYS_epoll_wait, epoll, BAD_POINTER, 1, 0), EFAULT);
  CHECK_FAILS(syscall(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, ends[0], BAD_POINTER), EFAULT);
}

CASE(terminal_ioctls_work) {
  const int master = posix_openpt(O_RDWR | O_NOCTTY);
  CHECK(master >= 0 && unlockpt(master) == 0);
  const int terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
  struct termios modes;
  CHECK(tcgetattr(terminal, &modes) == 0 && (modes.c_lflag & ICANON) && modes.c_cc[VINTR] == 3);
  struct winsize size = {24, 132, 0, 0};
  CHECK(ioctl(master, TIOCSWINSZ, &size) == 0);
  size.ws_col = 0;
  CHECK(ioctl(terminal, TIOCGWINSZ, &size) == 0 && size.ws_col == 132);
}

CASE(bad_pointers_give_efault) {
  char* edge = map_edge(PROT_READ | PROT_WRITE, PROT_READ);
  struct stat status;
  CHECK_FAILS(syscall(SYS_stat, BAD_POINTER, &status), EFAULT);
  CHECK_FAILS(syscall(SYS_stat, ".", edge - 40), EFAULT);
  CHECK_FAILS(syscall(SYS_fstat, 1, -1L), EFAULT);
  CHECK_FAILS(syscall(SYS_open, BAD_POINTER, 0), EFAULT);
  CHECK_FAILS(syscall(SYS_readlink, "/proc/self/exe", edge, 9), EFAULT);
  CHECK_FAILS(syscall(SYS_pipe, BAD_POINTER), EFAULT);
  CHECK_FAILS(syscall(SYS_uname, edge - 100), EFAULT);
  CHECK_FAILS(syscall(SYS_time, BAD_POINTER), EFAULT);
  CHECK_FAILS(syscall(SYS_clock_gettime, 0, edge - 4), EFAULT);
  CHECK_FAILS(syscall(SYS_utimes, ".", BAD_POINTER), EFAULT);
  CHECK_FAILS(syscall(kSelect, 0, NULL, NULL, NULL, BAD_POINTER), EFAULT);
  CHECK_FAILS(syscall(SYS_rt_sigaction, 1, BAD_POINTER, NULL, 8), EFAULT);
  CHECK_FAILS(syscall(SYS_rt_sigprocmask, 0, NULL, edge, 8), EFAULT);
  CHECK_FAILS(syscall(SYS_rt_sigsuspend, NULL, 8), EFAULT);
  CHECK_FAILS(syscall(SYS_sigaltstack, BAD_POINTER, NULL), EFAULT);
  CHECK_FAILS(syscall(SYS_clone3, BAD_POINTER, 64), EFAULT);
  CHECK_FAILS(syscall(SYS_execve, BAD_POINTER, NULL, NULL), EFAULT);
  CHECK_FAILS(syscall(SYS_execve, program, BAD_POINTER, NULL), EFAULT);
  CHECK_FAILS(syscall(SYS_execve, program, (void*[]){BAD_POINTER, NULL}, NULL), EFAULT);
}

CASE(the_kernel_writes_across_a_page_that_has_run) {
  char* pages = map_pages(2, PROT_READ | PROT_WRITE | PROT_EXEC);
  int (*function)(void) = (int (*)(void))(pages + kPage);
  memcpy(pages + kPage, "\xb8\x01\0\0\0\xc3", 6);  // mov $1, %eax; ret
  CHECK(function() == 1);
  put_file("code", "before\xb8\x02\0\0\0\xc3", 12, 0600);
  CHECK(read(open("code", O_RDONLY), pages + kPage - 6, 12) == 12 && function() == 2);
  CHECK(syscall(SYS_getcwd, pages + kPage + 100, 100) > 0 && function() == 2);
}
