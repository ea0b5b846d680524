// Life under a tight filter: the loader can still do its work, and the host's kernel is held to the filter too.
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/linux/guests/filters.h"
#include "tests/linux/guests/signal_tools.h"

static unsigned char* code;
static volatile int ticks;

static void count_tick(int number, siginfo_t* info, void* context) {
  (void)number, (void)info, (void)context;
  ++ticks;
}

static void* run_new_code(void* unused) {
  for (int value = 0; value < 3; ++value) {
    memcpy(code, "\xb8\0\0\0\0\xc3", 6);  // mov $0, %eax; ret
    code[1] = value;
    CHECK(((int (*)(void))code)() == value);
  }
  return unused;
}

static void run_in_sandbox(void) {
  handle(SIGALRM, count_tick, 0);
  tick_every(5000);
  FILTER(LOAD(nr), ALLOW(exit_group), ALLOW(rt_sigreturn), RETURN(SECCOMP_RET_KILL_PROCESS));
  run_new_code(NULL);
  while (ticks < 3) continue;
}

// As sshd does.
static void run_with_no_resources(void) {
  const int resources[] = {RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_NPROC};
  for (int i = 0; i < 3; ++i) CHECK(setrlimit(resources[i], &(struct rlimit){0, 0}) == 0);
  run_in_sandbox();
}

CASE(seccomp_lets_new_code_be_translated) {
  code = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC);
  CHECK(status_of(run_in_sandbox) == 0 && status_of(run_with_no_resources) == 0);
  FILTER(LOAD(nr), ALLOW(exit_group), ALLOW(exit), ALLOW(clone), ALLOW(mmap), ALLOW(mprotect), ALLOW(futex),
         ALLOW(write), ALLOW(rseq), RETURN(ERROR(ENOSYS)));
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run_new_code, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

ROLE(do_nothing) {}

// Each succeeds, in this order.
CASE(seccomp_lets_a_converted_call_work_when_it_is_the_only_one_allowed) {
  static long room[512];
  put_file("file", "x", 1, 0600);
  const int file = open("file", O_RDWR);
  const int folder = open(".", O_RDONLY);
  const int epoll = epoll_create1(0);
  const int segment = shmget(IPC_PRIVATE, kPage, 0600);
  CHECK(shmat(segment, NULL, 0) != (void*)-1 && shmctl(segment, IPC_RMID, NULL) == 0);
  const long out = (long)room;
  const long zeros = (long)(long[8]){0};
  const long name = (long)"file";
  const long calls[][7] = {{SYS_open, (long)"/proc/self/maps"},
                           {SYS_open, (long)"/proc/self/exe"},
                           {SYS_open, name, O_RDWR},
                           {SYS_openat, AT_FDCWD, (long)"/proc/cpuinfo"},
                           {SYS_creat, (long)"new", 0600},
                           {SYS_stat, (long)"/proc/self/exe", out},
                           {SYS_lstat, name, out},
                           {SYS_readlink, (long)"/proc/self/exe", out, 100},
                           {SYS_access, name},
                           {SYS_truncate, name, 1},
                           {SYS_chmod, name, 0600},
                           {SYS_chown, name, -1, -1},
                           {SYS_lchown, name, -1, -1},
                           {SYS_utime, name},
                           {SYS_utimes, name},
                           {SYS_futimesat, AT_FDCWD, name},
                           {SYS_link, name, (long)"link"},
                           {SYS_rename, (long)"link", (long)"renamed"},
                           {SYS_unlink, (long)"renamed"},
                           {SYS_symlink, name, (long)"link"},
                           {SYS_mkdir, (long)"folder", 0700},
                           {SYS_rmdir, (long)"folder"},
                           {SYS_mknod, (long)"fifo", S_IFIFO},
                           {SYS_getdents, folder, out, sizeof room},
                           {SYS_dup2, file, file},
                           {SYS_dup2, file, 50},
                           {SYS_pipe, out},
                           {SYS_poll},
                           {SYS_select, 0, 0, 0, 0, zeros},
                           {SYS_epoll_create, 1},
                           {SYS_epoll_wait, epoll, out, 1},
                           {SYS_eventfd},
                           {SYS_signalfd, -1, zeros, 8},
                           {SYS_inotify_init},
                           {SYS_getpgrp},
                           {SYS_time},
                           {SYS_uname, out},
                           {SYS_mmap, 0, kPage, PROT_READ, MAP_SHARED, file},
                           {SYS_shmat, segment},
                           {SYS_setuid, getuid()},
                           {SYS_setrlimit, RLIMIT_NOFILE, zeros},
                           {SYS_fork}};
  for (size_t i = 0; i < sizeof calls / sizeof *calls; ++i) {
    const long* call = calls[i];
    const pid_t child = fork();
    if (child == 0) {
      FILTER(LOAD(nr), ON(call[0], SECCOMP_RET_ALLOW), ALLOW(exit_group), RETURN(SECCOMP_RET_KILL_PROCESS));
      _exit(syscall(call[0], call[1], call[2], call[3], call[4], call[5], call[6]) < 0 ? errno : 0);
    }
    const int status = wait_for(child);
    if (status != 0) dprintf(STDOUT_FILENO, "call %ld: wait status %#x\n", call[0], status);
    CHECK(status == 0);
  }
}

CASE(seccomp_lets_a_program_start_with_no_more_than_its_linker_needs) {
  const pid_t child = fork();
  if (child == 0) {
    FILTER(LOAD(nr), ALLOW(execve), ALLOW(openat), ALLOW(read), ALLOW(pread64), ALLOW(newfstatat), ALLOW(fstat),
           ALLOW(mmap), ALLOW(mprotect), ALLOW(arch_prctl), ALLOW(close), ALLOW(exit_group),
           RETURN(ERROR(ENOSYS)));
    _exit(execl(program, program, "do_nothing", NULL));
  }
  CHECK(wait_for(child) == 0);
}

// In the virtual machine this is an AArch64 program, so only the host's filter binds it.
static void become_busybox(const char* command) {
  const char* path = access("/mnt/busybox", X_OK) == 0 ? "/mnt/busybox" : "/bin/busybox";
  dup2(open("/dev/null", O_RDONLY), STDERR_FILENO);
  _exit(execl(path, "sh", "-c", command, NULL));
}

static int busybox_succeeds(const char* command) {
  const pid_t child = fork();
  if (child == 0) become_busybox(command);
  return wait_for(child) == 0;
}

#define REFUSE_FLAG(call, index, flag)                                                                       \
  LOAD(nr), SKIP_UNLESS(SYS_##call, 3), LOAD(args[index]), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flag, 0, 1), \
      RETURN(ERROR(EACCES))

CASE(seccomp_binds_the_hosts_programs_too) {
  const char* commands[] = {"mkdir -p a", ": >>b", "kill -CONT $$"};
  for (int i = 0; i < 3; ++i) CHECK(busybox_succeeds(commands[i]));
  CHECK(rmdir("a") == 0);
  FILTER(LOAD(nr), ON(SYS_mkdir, ERROR(EACCES)), ON(SYS_mkdirat, ERROR(EACCES)), ON(SYS_creat, ERROR(EACCES)),
         ON(SYS_openat2, ERROR(ENOSYS)), REFUSE_FLAG(open, 1, O_CREAT), REFUSE_FLAG(openat, 2, O_CREAT),
         REFUSE_FLAG(kill, 1, SIGCONT), RETURN(SECCOMP_RET_ALLOW));
  for (int i = 0; i < 3; ++i) CHECK(!busybox_succeeds(commands[i]));
  CHECK(busybox_succeeds("kill -0 $$ && : <b"));
}

ROLE(run_busybox_with_only_threads) {
  FILTER(LOAD(nr), ON(SYS_fork, ERROR(EPERM)), ON(SYS_vfork, ERROR(EPERM)), ON(SYS_clone3, ERROR(ENOSYS)),
         SKIP_UNLESS(SYS_clone, 3), LOAD(args[0]), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_THREAD, 1, 0),
         RETURN(ERROR(EPERM)), RETURN(SECCOMP_RET_ALLOW));
  code = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, run_new_code, NULL) == 0 && pthread_join(thread, NULL) == 0);
  become_busybox(arguments[2]);
}

static int succeeds_with_only_threads(const char* command) {
  const pid_t child = fork();
  if (child == 0) _exit(execl(program, program, "run_busybox_with_only_threads", command, NULL));
  return wait_for(child) == 0;
}

CASE(seccomp_that_allows_only_threads_lets_no_program_fork) {
  CHECK(busybox_succeeds("(:) && :") && succeeds_with_only_threads(": && :"));
  CHECK(!succeeds_with_only_threads("(:) && :"));
}
