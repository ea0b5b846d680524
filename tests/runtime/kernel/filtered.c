// libseccomp's everyday use. With an argument it only writes out a filter, for bwrap.
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t barrier;

static void require(int result) {
  if (result != 0) exit(2);
}

static void show(const char* call, long result) {
  printf("%s: %s\n", call, result < 0 ? strerror(errno) : "done");
}

static void show_trap(int number, siginfo_t* info, void* context) {
  (void)number, (void)context;
  printf("trapped: %s\n", seccomp_syscall_resolve_num_arch(info->si_arch, info->si_syscall));
}

static void* make_folder_later(void* unused) {
  pthread_barrier_wait(&barrier);
  show("mkdir in an older thread", mkdir("folder", 0700));
  return unused;
}

static scmp_filter_ctx deny_list(void) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  require(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EMLINK), SCMP_SYS(mkdir), 0));
  require(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(socket), 1, SCMP_A0(SCMP_CMP_NE, AF_UNIX)));
  require(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EROFS), SCMP_SYS(openat), 1,
                           SCMP_A2(SCMP_CMP_MASKED_EQ, O_DIRECTORY | O_NOFOLLOW, O_DIRECTORY | O_NOFOLLOW)));
  require(seccomp_rule_add(filter, SCMP_ACT_TRAP, SCMP_SYS(getpriority), 0));
  return filter;
}

static void run_under_allow_list(void) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
  require(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(write), 1, SCMP_A0(SCMP_CMP_EQ, STDOUT_FILENO)));
  require(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(exit_group), 0));
  require(seccomp_load(filter));
  printf("code that has not run before: %.6f\n", tgamma(strtod("4.5", NULL)));
  show("write to standard error", write(STDERR_FILENO, "", 0));
  _exit(0);
}

int main(int word_count, char** words) {
  (void)words;
  scmp_filter_ctx filter = deny_list();
  if (word_count > 1) return seccomp_export_bpf(filter, STDOUT_FILENO) != 0;

  setlinebuf(stdout);
  pthread_t thread;
  pthread_barrier_init(&barrier, NULL, 2);
  require(pthread_create(&thread, NULL, make_folder_later, NULL));
  require(sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = show_trap, .sa_flags = SA_SIGINFO}, NULL));
  require(seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1));
  require(seccomp_load(filter));
  pthread_barrier_wait(&barrier);
  require(pthread_join(thread, NULL));
  show("socket of AF_UNIX", socket(AF_UNIX, SOCK_STREAM, 0));
  show("socket of AF_INET", socket(AF_INET, SOCK_STREAM, 0));
  show("open with one flag", open(".", O_DIRECTORY));
  show("open with both", open(".", O_DIRECTORY | O_NOFOLLOW));
  nice(0);

  if (fork() == 0) run_under_allow_list();
  int status = 0;
  wait(&status);
  printf("the child's end: %s\n", strsignal(WTERMSIG(status)));
  return 0;
}
