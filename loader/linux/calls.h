// The CONVERT rows of syscalls.def. Each takes the guest's arguments and returns the guest's result, or
// kRestart.
#pragma once

#include <cstdint>

#include "loader/memory/memory.h"

namespace transom::os {

// A guest pointer, which may be bad.
using Address = uint64_t;

// files.cc
long sys_open(Address path, int flags, int mode);
long sys_creat(Address path, int mode);
long sys_openat(int directory, Address path, int flags, int mode);
long sys_openat2(int directory, Address path, Address how, uint64_t size);
long sys_open_by_handle_at(int mount, Address handle, int flags);
long sys_truncate(Address path, long size);
long sys_fanotify_init(unsigned flags, int open_flags);
long sys_stat(Address path, Address status);
long sys_lstat(Address path, Address status);
long sys_fstat(int fd, Address status);
long sys_newfstatat(int directory, Address path, Address status, int flags);
long sys_statx(int directory, Address path, int flags, unsigned mask, Address status);
long sys_readlink(Address path, Address buffer, int size);
long sys_readlinkat(int directory, Address path, Address buffer, int size);

// descriptors.cc
long sys_close(int fd);
long sys_close_range(unsigned first, unsigned last, unsigned flags);
long sys_dup(int fd);
long sys_dup2(int fd, int new_fd);
long sys_dup3(int fd, int new_fd, int flags);
long sys_fcntl(int fd, int command, uint64_t argument);
long sys_pipe(Address fds);
long sys_pipe2(Address fds, int flags);
long sys_pread64(int fd, Address buffer, uint64_t size, uint64_t offset);
long sys_sendmsg(int fd, Address message, int flags);
long sys_sendmmsg(int fd, Address messages, unsigned count, int flags);
long sys_getdents(int fd, Address buffer, unsigned size);
long sys_getdents64(int fd, Address buffer, unsigned size);

// legacy.cc
long sys_access(Address path, int mode);
long sys_rename(Address from, Address to);
long sys_mkdir(Address path, int mode);
long sys_rmdir(Address path);
long sys_link(Address from, Address to);
long sys_unlink(Address path);
long sys_symlink(Address target, Address path);
long sys_chmod(Address path, int mode);
long sys_chown(Address path, unsigned user, unsigned group);
long sys_lchown(Address path, unsigned user, unsigned group);
long sys_mknod(Address path, int mode, unsigned device);
long sys_utime(Address path, Address times);
long sys_utimes(Address path, Address times);
long sys_futimesat(int directory, Address path, Address times);
long sys_alarm(unsigned seconds);
long sys_getpgrp();
long sys_inotify_init();
long sys_eventfd(unsigned count);
long sys_signalfd(int fd, Address mask, uint64_t mask_size);

// waiting.cc
long sys_pause();
long sys_nanosleep(Address time, Address left);
long sys_clock_nanosleep(int clock, int flags, Address time, Address left);
long sys_poll(Address fds, unsigned count, int milliseconds);
long sys_ppoll(Address fds, unsigned count, Address timeout, Address mask, uint64_t mask_size);
long sys_select(int count, Address readable, Address writable, Address exceptional, Address timeout);
long sys_pselect6(int count, Address readable, Address writable, Address exceptional, Address timeout,
                  Address mask_and_size);
long sys_io_pgetevents(uint64_t context, long least, long most, Address events, Address timeout,
                       Address mask_and_size);
long sys_epoll_create(int size);
long sys_epoll_ctl(int epoll, int operation, int fd, Address event);
long sys_epoll_wait(int epoll, Address events, int capacity, int milliseconds);
long sys_epoll_pwait(int epoll, Address events, int capacity, int milliseconds, Address mask,
                     uint64_t mask_size);
long sys_epoll_pwait2(int epoll, Address events, int capacity, Address timeout, Address mask,
                      uint64_t mask_size);

// clocks.cc
long sys_clock_gettime(int clock, Address time);
long sys_gettimeofday(Address time, Address zone);
long sys_time(Address seconds);

// machine.cc
long sys_uname(Address names);
long sys_personality(uint32_t persona);
long sys_arch_prctl(int operation, uint64_t argument);
long sys_prctl(int operation, uint64_t second, uint64_t third, uint64_t fourth, uint64_t fifth);
long sys_semctl(int set, int index, int command, uint64_t argument);
long sys_io_setup(unsigned events, Address context);

// descriptor_tables.cc
long sys_modify_ldt(int operation, Address argument, uint64_t size);

// confinement.cc
long sys_setuid(uint32_t user);
long sys_setgid(uint32_t group);
long sys_setfsuid(uint32_t user);
long sys_setfsgid(uint32_t group);
long sys_setreuid(uint32_t real, uint32_t effective);
long sys_setregid(uint32_t real, uint32_t effective);
long sys_setresuid(uint32_t real, uint32_t effective, uint32_t saved);
long sys_setresgid(uint32_t real, uint32_t effective, uint32_t saved);
long sys_unshare(uint64_t flags);
long sys_setrlimit(int resource, Address limit);
long sys_prlimit64(int process, int resource, Address limit, Address old_limit);

// seccomp/seccomp.cc
long sys_seccomp(unsigned operation, unsigned flags, Address argument);

// uring/
long sys_io_uring_setup(unsigned capacity, Address parameters);
long sys_io_uring_enter(int fd, unsigned count, unsigned least, unsigned flags, Address argument,
                        uint64_t size);
long sys_io_uring_register(int fd, unsigned flagged_operation, Address argument, unsigned count);

// write_execute.cc
long sys_mprotect(Address address, uint64_t size, int protection);

// seals.cc
long sys_mseal(Address address, uint64_t size, uint64_t flags);

// children.cc
long sys_wait4(int process, Address status, int options, Address usage);
long sys_waitid(int kind, int id, Address info, int options, Address usage);

// ptrace/
long sys_ptrace(long request, int id, uint64_t address, uint64_t data);
long sys_restart_syscall();

// clone.cc
long sys_fork();
long sys_vfork();
long sys_clone(uint32_t flags, Address stack, Address parent_tid, Address child_tid, Address tls);
long sys_clone3(Address arguments, uint64_t size);
long sys_exit(int status);
long sys_exit_group(int status);

// kernel_writes.cc
long sys_set_tid_address(Address word);
long sys_set_robust_list(Address head, uint64_t size);
long sys_io_submit(uint64_t context, long count, Address requests);

// exec.cc
long sys_execve(Address path, Address argv, Address envp);
long sys_execveat(int directory, Address path, Address argv, Address envp, int flags);

// signal_actions.cc, signal_masks.cc, signal_stack.cc and signal_delivery.cc
long sys_rt_sigaction(int signal, Address action, Address old_action, uint64_t mask_size);
long sys_rt_sigprocmask(int how, Address mask, Address old_mask, uint64_t mask_size);
long sys_rt_sigpending(Address mask, uint64_t mask_size);
long sys_rt_sigsuspend(Address mask, uint64_t mask_size);
long sys_rt_sigtimedwait(Address mask, Address info, Address timeout, uint64_t mask_size);
long sys_sigaltstack(Address stack, Address old_stack);
long sys_rt_sigreturn();

inline constexpr auto& sys_mmap = memory::mmap;
inline constexpr auto& sys_munmap = memory::munmap;
inline constexpr auto& sys_mremap = memory::mremap;
inline constexpr auto& sys_madvise = memory::madvise;
inline constexpr auto& sys_msync = memory::msync;
inline constexpr auto& sys_mincore = memory::mincore;
inline constexpr auto& sys_mbind = memory::mbind;
inline constexpr auto& sys_set_mempolicy_home_node = memory::set_mempolicy_home_node;
inline constexpr auto& sys_process_madvise = memory::process_madvise;
inline constexpr auto& sys_shmat = memory::shmat;
inline constexpr auto& sys_shmdt = memory::shmdt;
inline constexpr auto& sys_memfd_create = memory::memfd_create;

}  // namespace transom::os
