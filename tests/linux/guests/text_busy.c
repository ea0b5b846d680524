// A file is not written and run at once. Only on a real kernel can one guest tell what another runs.
#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/linux/guests/cases.h"

static size_t copy_program(void) {
  size_t size = 0;
  const char* bytes = get_file(program, &size);
  put_file("copy", bytes, size, 0755);
  return size;
}

static void check_copy_is_busy(void) {
  CHECK_FAILS(open("copy", O_WRONLY), ETXTBSY);
  CHECK_FAILS(open("link", O_RDWR | O_CREAT, 0600), ETXTBSY);
  CHECK_FAILS(open("copy", O_RDONLY | O_TRUNC), ETXTBSY);
  CHECK_FAILS(creat("copy", 0600), ETXTBSY);
  CHECK_FAILS(truncate("copy", 0), ETXTBSY);
  const struct open_how how = {.flags = O_WRONLY, .resolve = RESOLVE_IN_ROOT};
  CHECK_FAILS(syscall(SYS_openat2, AT_FDCWD, "/copy", &how, sizeof how), ETXTBSY);
  CHECK_FAILS(open("copy", O_WRONLY | O_CREAT | O_EXCL, 0600), EEXIST);
  CHECK(close(open("copy", O_RDONLY)) == 0);
}

static void* check_on_thread(void* unused) {
  CHECK_FAILS(open("copy", O_WRONLY), ETXTBSY);
  return unused;
}

ROLE(check_own_file_and_stop) {
  check_copy_is_busy();
  CHECK_FAILS(open("/proc/self/exe", O_WRONLY), ETXTBSY);
  raise(SIGSTOP);
}

CASE(a_running_program_cannot_be_written) {
  const size_t size = copy_program();
  CHECK(link("copy", "link") == 0);
  pid_t child;
  CHECK(posix_spawn(&child, "copy", NULL, NULL, (char*[]){"x", "check_own_file_and_stop", NULL}, environ) == 0);
  int status = 0;
  CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
  check_copy_is_busy();
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, check_on_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
  CHECK(kill(child, SIGCONT) == 0 && wait_for(child) == 0);
  CHECK(lseek(open("copy", O_WRONLY), 0, SEEK_END) == (off_t)size);
}

ROLE(do_nothing) {}

static void run_copy(void) { CHECK(execl("copy", "x", "do_nothing", NULL) == 0); }

CASE(a_file_that_is_open_for_writing_does_not_run) {
  copy_program();
  put_file("script", "#!./copy do_nothing\n", 20, 0755);
  const int copy = open("copy", O_WRONLY);
  CHECK_FAILS(execl("copy", "x", "missing", NULL), ETXTBSY);
  CHECK_FAILS(execl("script", "x", NULL), ETXTBSY);
  CHECK(close(copy) == 0 && open("script", O_RDWR) >= 0);
  CHECK_FAILS(execl("script", "x", NULL), ETXTBSY);
  CHECK(status_of(run_copy) == 0);
}
