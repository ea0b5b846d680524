// The CONVERT and RECAST rows of i386/syscalls.def. Each returns the guest's result, or kRestart.
#pragma once

#include "loader/linux/calls.h"
#include "loader/linux/syscall_table.h"

namespace transom::os::i386 {

// dispatch.cc. Makes the i386 call of this number, for those that stand for others.
long perform(uint32_t number, const Arguments& registers);
// The same, with its first `count` arguments in an array and the rest zero.
long perform_from_memory(uint32_t number, Address arguments, size_t count);

// files.cc
long sys_open(Address path, int flags, int mode);
long sys_openat(int directory, Address path, int flags, int mode);
long sys_stat(Address path, Address status);
long sys_lstat(Address path, Address status);
long sys_fstat(int fd, Address status);
long sys_stat64(Address path, Address status);
long sys_lstat64(Address path, Address status);
long sys_fstat64(int fd, Address status);
long sys_fstatat64(int directory, Address path, Address status, int flags);
long sys_statfs(Address path, Address status);
long sys_fstatfs(int fd, Address status);
long sys_statfs64(Address path, uint32_t size, Address status);
long sys_fstatfs64(int fd, uint32_t size, Address status);
long sys_fcntl64(int fd, int command, uint32_t argument);

// positions.cc
long sys_lseek(int fd, int64_t offset, int origin);
// NOLINTNEXTLINE(bugprone-reserved-identifier): the call's name is _llseek
long sys__llseek(int fd, uint64_t high, uint64_t low, Address position, int origin);
long sys_getdents(int fd, Address buffer, uint32_t size);
long sys_getdents64(int fd, Address buffer, uint32_t size);

// ioctls.cc
long sys_ioctl(int fd, uint32_t request, uint32_t argument);

// waiting.cc
long sys_select(Address arguments);
// NOLINTNEXTLINE(bugprone-reserved-identifier): the call's name is _newselect
long sys__newselect(int count, Address readable, Address writable, Address exceptional, Address timeout);
long sys_pselect6(int count, Address readable, Address writable, Address exceptional, Address timeout,
                  Address mask_and_size);
long sys_futex(Address word, int operation, uint32_t value, Address timeout, Address other, uint32_t third);
long sys_futex_time64(Address word, int operation, uint32_t value, Address timeout, Address other,
                      uint32_t third);

// sockets.cc
long sys_socketcall(uint32_t operation, Address arguments);
long sys_setsockopt(int fd, int level, int name, Address value, int size);
long sys_getsockopt(int fd, int level, int name, Address value, Address size);

// messages.cc
long sys_sendmsg(int fd, Address message, int flags);
long sys_recvmsg(int fd, Address message, int flags);
long sys_sendmmsg(int fd, Address messages, uint32_t count, int flags);
long sys_recvmmsg(int fd, Address messages, uint32_t count, int flags, Address timeout);

// system_v.cc
long sys_ipc(uint32_t operation, uint32_t first, uint32_t second, uint32_t third, Address pointer,
             uint32_t fifth);
long sys_semctl(int set, int index, int command, uint32_t argument);
long sys_msgctl(int queue, int command, Address argument);
long sys_shmctl(int segment, int command, Address argument);
long sys_msgsnd(int queue, Address message, int size, int flags);
long sys_msgrcv(int queue, Address message, int size, long type, int flags);

// memory.cc
long sys_mmap(Address arguments);
long sys_mmap2(Address address, uint32_t size, int protection, int flags, int fd, uint64_t page);
long sys_mremap(Address address, uint32_t size, uint32_t new_size, int flags, Address new_address);
long sys_shmat(int segment, Address address, int flags);
long sys_mbind(Address address, uint32_t size, int mode, Address nodes, uint32_t limit, uint32_t flags);
long sys_set_mempolicy(int mode, Address nodes, uint32_t limit);
long sys_get_mempolicy(Address mode, Address nodes, uint32_t limit, Address address, uint32_t flags);
long sys_migrate_pages(int process, uint32_t limit, Address from, Address to);
long sys_move_pages(int process, uint32_t count, Address pages, Address nodes, Address statuses, int flags);

// processes.cc
long sys_clone(uint32_t flags, Address stack, Address parent_tid, Address tls, Address child_tid);
long sys_execve(Address path, Address argv, Address envp);
long sys_execveat(int directory, Address path, Address argv, Address envp, int flags);
long sys_getuid();
long sys_geteuid();
long sys_getgid();
long sys_getegid();
long sys_getgroups(int capacity, Address groups);
long sys_setgroups(int count, Address groups);
long sys_getrlimit(int resource, Address limits);
long sys_nice(int increment);
long sys_stime(Address seconds);
long sys_sysinfo(Address status);
long sys_sched_getaffinity(int process, uint32_t size, Address processors);
long sys_prctl(int operation, uint32_t second, uint32_t third, uint32_t fourth, uint32_t fifth);
long sys_arch_prctl(int operation, uint32_t argument);
long sys_seccomp(uint32_t operation, uint32_t flags, Address argument);
long sys_keyctl(int operation, uint32_t second, uint32_t third, uint32_t fourth, uint32_t fifth);
long sys_ptrace(int request);

// robust_list.cc
long sys_set_robust_list(Address head, uint32_t size);
long sys_get_robust_list(int id, Address head, Address size);

// ../descriptor_tables.cc
long sys_set_thread_area(Address description);
long sys_get_thread_area(Address description);

// signal_calls.cc
long sys_signal(int signal, uint32_t handler);
long sys_sigaction(int signal, Address action, Address old_action);
long sys_sigprocmask(int how, Address mask, Address old_mask);
long sys_sgetmask();
long sys_ssetmask(int mask);
long sys_sigpending(Address mask);
long sys_sigsuspend(int /*unused*/, int /*unused*/, uint32_t mask);
long sys_rt_sigtimedwait(Address mask, Address info, Address timeout, uint32_t mask_size);
long sys_rt_sigqueueinfo(int process, int signal, Address info);
long sys_rt_tgsigqueueinfo(int process, int thread, int signal, Address info);
long sys_pidfd_send_signal(int fd, int signal, Address info, uint32_t flags);
long sys_waitid(int kind, int id, Address info, int options, Address usage);

// signal_frame.cc
long sys_sigreturn();
long sys_rt_sigreturn();

inline constexpr auto& sys_fcntl = sys_fcntl64;
// These differ only in an argument that their rows convert.
inline constexpr auto& sys_pselect6_time64 = sys_pselect6;
inline constexpr auto& sys_recvmmsg_time64 = sys_recvmmsg;
inline constexpr auto& sys_rt_sigtimedwait_time64 = sys_rt_sigtimedwait;

}  // namespace transom::os::i386
