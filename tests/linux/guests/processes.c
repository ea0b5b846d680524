// Threads, children and execve.
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <xmmintrin.h>

#include "tests/linux/guests/cases.h"

static _Thread_local long own = 7;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long total;
static atomic_bool stop;

static void* add_up(void* argument) {
  CHECK(own == 7 && _MM_GET_ROUNDING_MODE() == _MM_ROUND_UP);
  own = (long)argument;
  for (int i = 0; i < 2000; ++i) {
    pthread_mutex_lock(&mutex);
    total += own;
    pthread_mutex_unlock(&mutex);
  }
  return argument;
}

CASE(threads_have_their_own_storage_and_share_the_rest) {
  _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
  for (int round = 0; round < 5; ++round) {
    pthread_t threads[8];
    for (long i = 0; i < 8; ++i) CHECK(pthread_create(&threads[i], NULL, add_up, (void*)i) == 0);
    for (long i = 0; i < 8; ++i) {
      void* result;
      CHECK(pthread_join(threads[i], &result) == 0 && result == (void*)i);
    }
  }
  CHECK(total == 5 * 2000 * 28 && own == 7);
}

static void* outlive(void* first) {
  pthread_join((pthread_t)first, NULL);
  exit(33);
}

static void end_first_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, outlive, (void*)pthread_self());
  pthread_exit(NULL);
}

CASE(a_process_outlives_its_first_thread) { CHECK(status_of(end_first_thread) == 33 << 8); }

static void* keep_the_loader_busy(void* unused) {
  while (!stop) {
    munmap(map_pages(1, PROT_READ | PROT_EXEC), kPage);
    signal(SIGUSR1, SIG_IGN);
  }
  return unused;
}

static void use_the_loader(void) {
  map_pages(1, PROT_READ | PROT_EXEC);
  signal(SIGUSR1, SIG_DFL);
}

CASE(a_threaded_process_forks) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, keep_the_loader_busy, NULL) == 0);
  for (int i = 0; i < 10; ++i) {
    CHECK(status_of(use_the_loader) == 0);
    const pid_t child = vfork();
    if (child == 0) _exit(mmap(NULL, kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    CHECK(wait_for(child) == 0);
  }
  stop = 1;
  pthread_join(thread, NULL);
}

// NOLINTBEGIN(misc-no-recursion)
// Adds up 1 to `depth`, and runs `at_bottom` below all those calls.
__attribute__((noipa)) static long descend(long depth, void (*at_bottom)(void)) {
  if (depth == 0) at_bottom();
  const volatile long below = depth == 0 ? 0 : descend(depth - 1, at_bottom);
  return below + depth;
}
// NOLINTEND(misc-no-recursion)

static void stay(void) {}

static void go_deep(void) { CHECK(descend(20000, stay) == 200010000); }

static void fork_and_vfork_again(void) {
  CHECK(status_of(go_deep) == 0);
  const pid_t child = vfork();
  if (child == 0) go_deep(), _exit(5);
  CHECK(wait_for(child) == 5 << 8);
}

static void vfork_a_busy_child(void) {
  const pid_t child = vfork();
  if (child == 0) go_deep(), fork_and_vfork_again(), _exit(6);
  CHECK(wait_for(child) == 6 << 8);
}

static void* vfork_at_many_depths(void* unused) {
  for (long depth = 10; depth < 17000; depth += 5456)
    CHECK(descend(depth, vfork_a_busy_child) == depth * (depth + 1) / 2);
  return unused;
}

CASE(a_vfork_child_leaves_its_parents_calls_whole) {
  vfork_at_many_depths(NULL);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, vfork_at_many_depths, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static char child_stack[16 * kPage] __attribute__((aligned(16)));
static pid_t child_id;

static int check_child(void* expected) {
  const char* here = __builtin_frame_address(0);
  return here > child_stack && here < child_stack + sizeof child_stack && child_id == syscall(SYS_gettid)
             ? (int)(long)expected
             : 1;
}

CASE(clone_takes_its_arguments_in_x86_order) {
  const pid_t child = clone(check_child, child_stack + sizeof child_stack, CLONE_CHILD_SETTID | SIGCHLD,
                            (void*)9, NULL, NULL, &child_id);
  CHECK(wait_for(child) == 9 << 8 && child_id == 0);
}

static void do_nothing(int number) { (void)number; }

CASE(clone3_forks_and_checks_its_arguments) {
  signal(SIGUSR1, do_nothing);
  signal(SIGUSR2, SIG_IGN);
  struct clone_args request = {.flags = CLONE_CLEAR_SIGHAND, .exit_signal = SIGCHLD};
  const pid_t child = (pid_t)syscall(SYS_clone3, &request, sizeof request);
  if (child == 0) _exit(signal(SIGUSR1, SIG_DFL) != SIG_DFL || signal(SIGUSR2, SIG_DFL) != SIG_IGN);
  CHECK(wait_for(child) == 0);
  CHECK_FAILS(syscall(SYS_clone3, &request, 8), EINVAL);
  CHECK_FAILS(syscall(SYS_clone3, &request, 2 * kPage), E2BIG);
  request.stack_size = kPage;
  CHECK_FAILS(syscall(SYS_clone3, &request, sizeof request), EINVAL);
}

ROLE(report) {
  char name[16] = "";
  prctl(PR_GET_NAME, name);
  FILE* out = fopen("report", "w");
  for (char** word = arguments; *word != NULL; ++word) fprintf(out, "[%s]", *word);
  for (char** word = environ; *word != NULL; ++word) fprintf(out, "{%s}", *word);
  fprintf(out, " %s %s", name, (const char*)getauxval(AT_EXECFN));
  fclose(out);
}

static void check_report(pid_t child, const char* expected) {
  CHECK(wait_for(child) == 0);
  const char* report = get_file("report", NULL);
  if (strcmp(report, expected) != 0) dprintf(STDOUT_FILENO, "reported: %s\n", report);
  CHECK(strcmp(report, expected) == 0 && unlink("report") == 0);
}

static pid_t start(const char* path, char* const* words, char* const* environment) {
  const pid_t child = vfork();
  if (child == 0) {
    execve(path, words, environment);
    _exit(errno);
  }
  return child;
}

CASE(execve_keeps_argv0_and_the_environment) {
  CHECK(symlink(program, "alias") == 0);
  check_report(start("./alias", (char*[]){"-name", "report", "--help", "", NULL}, (char*[]){"A=1", NULL}),
               "[-name][report][--help][]{A=1} alias ./alias");
  check_report(start("alias", (char*[]){"", "report", NULL}, NULL), "[][report] alias alias");
  pid_t child;
  CHECK(posix_spawn(&child, "alias", NULL, NULL, (char*[]){"spawned", "report", NULL}, NULL) == 0);
  check_report(child, "[spawned][report] alias alias");
}

CASE(execve_runs_scripts) {
  CHECK(symlink(program, "alias") == 0);
  put_file("inner", "#! ./alias  report \n", 20, 0700);
  put_file("outer", "#!inner one two", 15, 0700);
  check_report(start("./inner", (char*[]){"lost", "x", NULL}, NULL),
               "[./alias][report][./inner][x] inner ./inner");
  check_report(start("outer", (char*[]){"lost", NULL}, NULL),
               "[./alias][report][inner][one two][outer] outer outer");
}

ROLE(start_other_width) {
  // This program's twin has "_i386" at the end of its name, or lacks that.
  const int length = (int)strlen(program) - BY_WIDTH(0, 5);
  char* twin = NULL;
  CHECK(asprintf(&twin, "%.*s%s", length, program, BY_WIDTH("_i386", "")) > 0);
  if (arguments[2] == NULL) _exit(sizeof(long) + atoi(getenv("EXTRA")));
  CHECK(execl(twin, "x", "start_other_width", arguments[3], NULL) == 0);
}

CASE(execve_crosses_between_the_widths) {
  char* const environment[] = {"EXTRA=10", NULL};
  const int there = wait_for(start(program, (char*[]){"x", "start_other_width", "go", NULL}, environment));
  const int back =
      wait_for(start(program, (char*[]){"x", "start_other_width", "go", "return", NULL}, environment));
  CHECK(there == BY_WIDTH(14, 18) << 8 && back == BY_WIDTH(18, 14) << 8);
}

ROLE(check_own_name) { CHECK(strcmp(arguments[0], "again") == 0 && strcmp(arguments[2], program) == 0); }

static char* const again[] = {"again", "check_own_name", program, NULL};

static void exec_by_descriptor(void) {
  CHECK(fexecve(open(program, O_RDONLY | O_CLOEXEC), again, environ) == 0);
}

static void exec_in_folder(void) {
  CHECK(mkdirat(AT_FDCWD, "folder", 0700) == 0 && symlink(program, "folder/alias") == 0);
  CHECK(execveat(open("folder", O_PATH | O_CLOEXEC), "alias", again, environ, 0) == 0);
}

CASE(a_program_runs_itself_again) {
  CHECK(wait_for(start("/proc/self/exe", again, environ)) == 0);
  CHECK(status_of(exec_by_descriptor) == 0);
  CHECK(status_of(exec_in_folder) == 0);
}

static int count_descriptors(void) {
  int count = 0;
  for (int fd = 0; fd < 64; ++fd) count += fcntl(fd, F_GETFD) >= 0;
  return count;
}

ROLE(exit_with_descriptor_count) { _exit(count_descriptors()); }

static char* const counter[] = {"x", "exit_with_descriptor_count", NULL};

static void* wait_for_ever(void* unused) {
  for (;;) pause();
  return unused;
}

static void exec_beside_a_thread(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, wait_for_ever, NULL) == 0);
  execv(program, counter);
}

static void exec_by_descriptor_beside_a_thread(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, wait_for_ever, NULL) == 0);
  fexecve(open(program, O_RDONLY | O_CLOEXEC), counter, environ);
}

CASE(execve_leaves_no_descriptor_behind) {
  CHECK(close_range(3, ~0U, 0) == 0);
  const int count = count_descriptors();
  CHECK(symlink(program, "alias") == 0);
  put_file("script", "#!alias exit_with_descriptor_count\n", 35, 0700);
  size_t size;
  const char* image = get_file(program, &size);
  put_file("set-id", image, size, 04700);
  for (const char* const* path = (const char*[]){"alias", "script", "set-id", NULL}; *path != NULL; ++path)
    CHECK(wait_for(start(*path, counter, environ)) == count << 8);
  CHECK(status_of(exec_beside_a_thread) == count << 8);
  CHECK(status_of(exec_by_descriptor_beside_a_thread) == count << 8);
  CHECK_FAILS(execve("script", (char*[]){BAD_POINTER, NULL}, NULL), EFAULT);
  CHECK(count_descriptors() == count);
}

ROLE(exit_with_blocked_signals) {
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  _exit(sigismember(&blocked, SIGUSR1) + 2 * sigismember(&blocked, SIGUSR2));
}

CASE(execve_keeps_the_signal_mask) {
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR2);
  CHECK(sigprocmask(SIG_SETMASK, &blocked, NULL) == 0);
  CHECK(wait_for(start(program, (char*[]){"x", "exit_with_blocked_signals", NULL}, environ)) == 2 << 8);
}

CASE(execve_reports_errors_to_its_caller) {
  char* const words[] = {"x", "none", NULL};
  size_t size;
  char* image = get_file(program, &size);
  CHECK_FAILS(execve("missing", words, NULL), ENOENT);
  CHECK_FAILS(execve(".", words, NULL), EACCES);
  put_file("forbidden", image, size, 0600);
  CHECK_FAILS(execve("forbidden", words, NULL), EACCES);
  put_file("text", "echo\n", 5, 0700);
  CHECK_FAILS(execve("text", words, NULL), ENOEXEC);
  put_file("orphan", "#!missing\n", 10, 0700);
  CHECK_FAILS(execve("orphan", words, NULL), ENOENT);
  put_file("loop", "#!loop\n", 7, 0700);
  CHECK_FAILS(execve("loop", words, NULL), ELOOP);
  memcpy(memmem(image, size, "/ld-linux", 9), "/nope", 5);
  put_file("no-interpreter", image, size, 0700);
  CHECK_FAILS(execve("no-interpreter", words, NULL), ENOENT);
  char* huge = memset(calloc(1, 1 << 20), 'x', (1 << 20) - 1);
  CHECK_FAILS(execve(program, (char*[]){"x", huge, NULL}, NULL), E2BIG);
}
