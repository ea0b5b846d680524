#include "loader/linux/seccomp/own_calls.h"

#include <fcntl.h>
#include <linux/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "loader/abi/host_level.h"
#include "loader/linux/host_numbers.h"

namespace transom::os {
namespace {

constexpr Condition kOnlyReads = {2, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY};

constexpr OwnCall kOwnCalls[] = {
    // Memory, and code in it.
    {kAlways, SYS_mmap},
    {kAlways, SYS_munmap},
    {kAlways, SYS_mprotect},
    {kAlways, SYS_mremap},
    {kAlways, SYS_madvise},
    {kAlways, SYS_mincore},
    {kAlways, SYS_membarrier},
    {kAlways, SYS_prlimit64, is(0, 0)},
    {kAlways, SYS_prctl, is(0, abi::kSetMemoryModel)},
    // Asking the daemon through the held connection. A stream cannot send to a third party.
    {kAlways, SYS_socketpair, is(0, AF_UNIX), is(1, SOCK_STREAM | SOCK_CLOEXEC)},
    {kAlways, SYS_getsockopt, is(1, SOL_SOCKET), is(2, SO_PEERCRED)},
    {kAlways, SYS_sendmsg},
    {kAlways, SYS_recvmsg},
    {kAlways, SYS_ppoll},
    {kAlways, SYS_fstat},
    {kAlways, SYS_pread64},
    {kAlways, SYS_close},
    {kAlways, SYS_close_range},
    {kAlways, SYS_fcntl, is(1, F_DUPFD_CLOEXEC)},
    // Threads and signals. host_filter.cc adds the calls that start the one and send the other.
    {kAlways, SYS_futex},
    {kAlways, SYS_sched_yield},
    {kAlways, SYS_nanosleep},
    {kAlways, SYS_restart_syscall},
    {kAlways, SYS_getpid},
    {kAlways, SYS_gettid},
    {kAlways, SYS_rt_sigaction},
    {kAlways, SYS_rt_sigprocmask},
    {kAlways, SYS_rt_sigreturn},
    {kAlways, SYS_rt_sigtimedwait},
    {kAlways, SYS_sigaltstack},
    {kAlways, SYS_exit},
    {kAlways, SYS_exit_group},
    {kAlways, SYS_write, is(0, STDERR_FILENO)},
    // What x86-64 does with an instruction or the vDSO.
    {kAlways, SYS_clock_gettime},
    {kAlways, SYS_clock_getres},
    {kAlways, SYS_gettimeofday},
    {kAlways, SYS_getcpu},
    {kAlways, SYS_getrandom},

    // The guest's view of /proc, and ETXTBSY.
    {kOpening, SYS_openat, kOnlyReads},
    {kOpening, SYS_memfd_create},
    {kOpening, SYS_pipe2},
    {kOpening, SYS_read},
    {kOpening, SYS_write},
    {kOpening, SYS_lseek},
    {kOpening, SYS_dup3},
    {kOpening, SYS_getdents64},
    {kOpening, SYS_faccessat2},
    {kOpening, SYS_fcntl, is(1, F_ADD_SEALS)},
    {kOpening, SYS_fcntl, is(1, F_SETPIPE_SZ)},
    {kExamining, SYS_newfstatat},
    {kExamining, SYS_statx},
    {kExamining, SYS_readlinkat},

    // The next loader's start.
    {kExecuting, SYS_execve},
    {kExecuting, SYS_execveat},
    {kExecuting, SYS_faccessat},
    {kExecuting, SYS_fcntl},
    {kExecuting, SYS_fstatfs},
    {kExecuting, SYS_fgetxattr},
    {kExecuting, SYS_getcwd},
    {kExecuting, SYS_prctl, is(0, PR_GET_NO_NEW_PRIVS)},
    {kExecuting, SYS_prctl, is(0, PR_SET_NAME)},
    {kExecuting, SYS_prctl, is(0, PR_SET_MM), is(1, PR_SET_MM_MAP)},

    {number_of("mmap"), SYS_statx},
    {number_of("mmap"), SYS_fstatfs},
    {number_of("mmap"), SYS_fcntl, is(1, F_GETFL)},
    {number_of("mprotect"), SYS_prctl, is(0, kGetMdwe)},
    {number_of("shmat"), SYS_shmctl, is(1, 2)},  // IPC_STAT
    {number_of("shmat"), SYS_shmdt},
    {number_of("ptrace"), SYS_tkill},
    {number_of("ptrace"), SYS_tgkill, is(2, 0)},
    {number_of("ptrace"), SYS_waitid},
    {number_of("ptrace"), SYS_getuid},
    {number_of("wait4"), SYS_waitid},
    {number_of("prctl"), SYS_seccomp},
    {number_of("seccomp"), SYS_prctl, is(0, PR_GET_SECCOMP)},

    // The successors of calls that AArch64 never had.
    {number_of("access"), SYS_faccessat},
    {number_of("alarm"), SYS_setitimer},
    {number_of("chmod"), SYS_fchmodat},
    {number_of("chown"), SYS_fchownat},
    {number_of("lchown"), SYS_fchownat},
    {number_of("dup2"), SYS_dup3},
    {number_of("dup2"), SYS_fcntl, is(1, F_GETFD)},
    {number_of("epoll_create"), SYS_epoll_create1},
    {number_of("epoll_wait"), SYS_epoll_pwait},
    {number_of("eventfd"), SYS_eventfd2},
    {number_of("getdents"), SYS_getdents64},
    {number_of("getdents"), SYS_readlinkat},
    {number_of("getdents64"), SYS_readlinkat},
    {number_of("getpgrp"), SYS_getpgid},
    {number_of("inotify_init"), SYS_inotify_init1},
    {number_of("link"), SYS_linkat},
    {number_of("mkdir"), SYS_mkdirat},
    {number_of("mknod"), SYS_mknodat},
    {number_of("pipe"), SYS_pipe2},
    {number_of("rename"), SYS_renameat},
    {number_of("rmdir"), SYS_unlinkat},
    {number_of("unlink"), SYS_unlinkat},
    {number_of("select"), SYS_pselect6},
    {number_of("signalfd"), SYS_signalfd4},
    {number_of("symlink"), SYS_symlinkat},
    {number_of("utime"), SYS_utimensat},
    {number_of("utimes"), SYS_utimensat},
    {number_of("futimesat"), SYS_utimensat},
};

template <typename... Numbers>
bool is_among(uint32_t number, Numbers... numbers) {
  return ((number == numbers) || ...);
}

}  // namespace

std::span<const OwnCall> own_calls() { return kOwnCalls; }

bool gives_cause(uint32_t number, uint16_t cause) {
  switch (cause) {
    case kExecuting: return is_among(number, number_of("execve"), number_of("execveat"));
    case kOpening:
      return gives_cause(number, kExecuting) ||
             is_among(number, number_of("open"), number_of("creat"), number_of("openat"), number_of("openat2"));
    case kExamining:
      return gives_cause(number, kOpening) ||
             is_among(number, number_of("stat"), number_of("lstat"), number_of("newfstatat"),
                      number_of("statx"), number_of("readlink"), number_of("readlinkat"),
                      number_of("truncate"));
    default: return number == cause;
  }
}

bool keeps_arguments(uint32_t number) {
  return kSyscalls[number].kind == SyscallKind::kPassed ||
         is_among(number, number_of("prctl"), number_of("personality"), number_of("unshare"),
                  number_of("setuid"), number_of("setgid"), number_of("setreuid"), number_of("setregid"),
                  number_of("setresuid"), number_of("setresgid"), number_of("setfsuid"), number_of("setfsgid"));
}

}  // namespace transom::os
