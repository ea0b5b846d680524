// What qemu-user cannot show, since it lacks the calls or makes every vfork a fork. These need a real Arm
// kernel.
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/openat2.h>
#include <linux/sched.h>
#include <linux/securebits.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "tests/linux/guests/signal_tools.h"

static volatile int shared;

static void count(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  ++shared;
}

CASE(a_vfork_child_shares_memory_but_not_handlers) {
  handle(SIGUSR1, count, 0);
  const pid_t child = vfork();
  if (child == 0) {
    shared = 10;
    signal(SIGUSR1, SIG_IGN);
    change_mask(SIG_BLOCK, SIGUSR1);
    syscall(SYS_exit, 0);
  }
  CHECK(shared == 10 && wait_for(child) == 0 && raise(SIGUSR1) == 0 && shared == 11);
}

CASE(posix_spawn_reports_a_missing_program) {
  pid_t child;
  for (int i = 0; i < 100; ++i)
    CHECK(posix_spawn(&child, "missing", NULL, NULL, (char*[]){"x", NULL}, NULL) == ENOENT);
}

static int change_shared(void* unused) {
  (void)unused;
  shared = 5;
  return 6;
}

CASE(clone_shares_memory_with_another_process) {
  char* stack = map_pages(16, PROT_READ | PROT_WRITE);
  CHECK(wait_for(clone(change_shared, stack + 16 * kPage, CLONE_VM, NULL)) == 6 << 8 && shared == 5);
}

static void* die_holding(void* mutex) { return (void*)(long)pthread_mutex_lock(mutex); }

CASE(a_robust_mutex_survives_its_owner) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_t mutex;
  pthread_t thread;
  CHECK(pthread_mutex_init(&mutex, &attributes) == 0 &&
        pthread_create(&thread, NULL, die_holding, &mutex) == 0);
  CHECK(pthread_join(thread, NULL) == 0 && pthread_mutex_lock(&mutex) == EOWNERDEAD);
}

CASE(clone3_gives_a_pidfd) {
  int fd = -1;
  pid_t id = 0;
  struct clone_args request = {.flags = CLONE_PIDFD | CLONE_PARENT_SETTID,
                               .pidfd = (uintptr_t)&fd,
                               .parent_tid = (uintptr_t)&id,
                               .exit_signal = SIGCHLD};
  const long child = syscall(SYS_clone3, &request, sizeof request);
  if (child == 0) _exit(4);
  siginfo_t info;
  CHECK(id == child && waitid(P_PIDFD, fd, &info, WEXITED) == 0 && info.si_status == 4);
}

ROLE(check_first_process) { CHECK(getpid() == 1); }

static int be_first_process(void* unused) {
  (void)unused;
  return execl(program, "x", "check_first_process", NULL);
}

CASE(a_child_runs_in_new_namespaces) {
  const int flags = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | SIGCHLD;
  CHECK(wait_for(clone(be_first_process, (char*)map_pages(16, PROT_READ | PROT_WRITE) + 16 * kPage, flags,
                       NULL)) == 0);
}

CASE(openat2_and_epoll_pwait2_are_converted) {
  put_file("file", "", 0, 0600);
  CHECK_FAILS(syscall(SYS_openat2, AT_FDCWD, "file", &(struct open_how){.flags = O_DIRECTORY}, 24), ENOTDIR);
  CHECK_FAILS(syscall(SYS_openat2, AT_FDCWD, "file", (uint64_t[]){0, 0, 0, 1}, 32), E2BIG);
  int ends[2];
  const int epoll = epoll_create1(0);
  struct epoll_event event = {EPOLLOUT, {.u64 = -2}};
  CHECK(pipe(ends) == 0 && epoll_ctl(epoll, EPOLL_CTL_ADD, ends[1], &event) == 0);
  event.data.u64 = 0;
  CHECK(epoll_pwait2(epoll, &event, 1, &(struct timespec){0, 1}, NULL) == 1 && event.data.u64 == (uint64_t)-2);
}

__attribute__((noipa)) static int patched(void) { return 1; }

CASE(code_changes_through_proc_self_mem) {
  CHECK(patched() == 1);
  CHECK(pwrite(open("/proc/self/mem", O_RDWR), "\xb8\x02\0\0\0\xc3", 6, (off_t)patched) == 6 && patched() == 2);
}

CASE(a_queued_signal_may_claim_to_be_a_fault) {
  handle(SIGSEGV, count, 0);
  const siginfo_t info = {.si_signo = SIGSEGV, .si_code = SEGV_MAPERR};
  CHECK(syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGSEGV, &info) == 0 && shared == 1);
}

ROLE(check_inherited_signals) {
  size_t size = 0;
  unsigned long ignored = 0;
  CHECK(sscanf(strstr(get_file("/proc/self/status", &size), "SigIgn:"), "SigIgn: %lx", &ignored) == 1);
  CHECK((ignored >> (SIGUSR2 - 1) & 1) == 1 && (ignored >> (SIGUSR1 - 1) & 1) == 0);
  sigset_t pending;
  CHECK(is_blocked(SIGHUP) && is_blocked(SIGSEGV) && !is_blocked(SIGINT));
  CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGHUP) && sigismember(&pending, SIGSEGV));
  CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL && signal(SIGUSR2, SIG_DFL) == SIG_IGN);
  CHECK(signal(SIGBUS, SIG_DFL) == SIG_IGN);
}

static void exec_with_signals(void) {
  change_mask(SIG_SETMASK, SIGHUP);
  change_mask(SIG_BLOCK, SIGSEGV);
  raise(SIGHUP);
  raise(SIGSEGV);
  handle(SIGUSR1, count, 0);
  signal(SIGUSR2, SIG_IGN);
  signal(SIGBUS, SIG_IGN);
  CHECK_FAILS(execl("missing", "x", NULL), ENOENT);
  CHECK(execl(program, "x", "check_inherited_signals", NULL) == 0);
}

CASE(execve_hands_on_blocked_pending_and_ignored_signals) { CHECK(status_of(exec_with_signals) == 0); }

CASE(new_code_runs_with_no_address_space_left) {
  char* code = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC);
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){kPage, RLIM_INFINITY}) == 0);
  CHECK_FAILS(mmap(NULL, kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), ENOMEM);
  const int value = getpid();
  memcpy(code, "\xb8????\xc3", 6);
  memcpy(code + 1, &value, sizeof value);
  CHECK(((int (*)(void))code)() == value);
}

ROLE(retitle_and_stop) {
  arguments[0][0] = 'T';
  raise(SIGSTOP);
}

CASE(other_processes_see_the_guest) {
  const pid_t child = fork();
  if (child == 0) _exit(execl(program, "title", "retitle_and_stop", NULL));
  CHECK(waitpid(child, NULL, WUNTRACED) == child);
  char path[4096] = "";
  snprintf(path, sizeof path, "/proc/%d", child);
  CHECK(chdir(path) == 0);
  size_t size = 0;
  const char* text = get_file("cmdline", &size);
  const ssize_t length = readlink("exe", path, sizeof path);
  kill(child, SIGKILL);
  CHECK(size == 23 && memcmp(text, "Title\0retitle_and_stop", size) == 0);
  CHECK(length == (ssize_t)strlen(program) && memcmp(path, program, length) == 0);
}

static void exit_if_general_protection(int number, siginfo_t* info, void* context) {
  (void)number;
  _exit(info->si_code != SI_KERNEL || ((ucontext_t*)context)->uc_mcontext.gregs[REG_TRAPNO] != 13);
}

CASE(an_address_that_is_not_canonical_is_no_page_fault) {
  handle(SIGSEGV, exit_if_general_protection, 0);
  _exit(2 + *(volatile char*)0x1234567812345678);
}

static void exit_with_error_code(int number, siginfo_t* info, void* context) {
  (void)number, (void)info;
  _exit((int)((ucontext_t*)context)->uc_mcontext.gregs[REG_ERR]);
}

static void write_to_untouched_file(void) {
  put_file("file", "x", 1, 0600);
  handle(SIGSEGV, exit_with_error_code, 0);
  *(volatile char*)mmap(NULL, kPage, PROT_READ, MAP_PRIVATE, open("file", O_RDONLY), 0) = 1;
}

CASE(a_cached_page_is_absent_until_it_is_touched) { CHECK(status_of(write_to_untouched_file) == 6 << 8); }

ROLE(check_one_capability) {
  struct __user_cap_data_struct sets[2];
  CHECK(syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, sets) == 0);
  CHECK(sets[0].effective == 1 << CAP_CHOWN);
}

CASE(execve_grants_the_capabilities_of_the_file) {
  size_t size = 0;
  const char* bytes = get_file(program, &size);
  put_file("copy", bytes, size, 0755);
  const struct vfs_cap_data granted = {VFS_CAP_REVISION_2 | VFS_CAP_FLAGS_EFFECTIVE, {{1 << CAP_CHOWN, 0}}};
  struct statvfs mount;
  // Only root can set the scene.
  if (statvfs(".", &mount) != 0 || (mount.f_flag & ST_NOSUID) != 0 ||
      prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 0 ||
      setxattr("copy", "security.capability", &granted, sizeof granted, 0) != 0 ||
      prctl(PR_SET_SECUREBITS, SECBIT_NOROOT) != 0) {
    return;
  }
  CHECK(execl("copy", "x", "check_one_capability", NULL) == 0);
}
