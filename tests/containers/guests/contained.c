// What a container's processes do, chosen by the first argument. It is linked statically.
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/guests/new_code.h"

static int count_descriptors(void) {
  int count = 0;
  for (int fd = 3; fd < 2048; ++fd) count += fcntl(fd, F_GETFD) >= 0;
  return count;
}

static void spawn(char* program, int user) {
  if (fork() != 0) return;
  if (user != 0 && setuid(user) != 0) _exit(1);
  execl(program, program, "answer", NULL);
  _exit(1);
}

// Has two children and an orphan, and must wait for exactly those.
static int reap(char* program, int options) {
  spawn(program, 0);
  if (fork() == 0) {
    spawn(program, getuid() == 0 ? 1000 : 0);
    _exit(0);
  }
  int count = 0;
  int status = 0;
  while (waitpid(-1, &status, options) > 0) count += status == 0 ? 1 : 100;
  printf("reaped %d, then %s\n", count, errno == ECHILD ? "no more" : "an error");
  return 0;
}

int main(int count, char** words) {
  const char* verb = count > 1 ? words[1] : "answer";
  if (strcmp(verb, "reap") == 0) return reap(words[0], 0);
  if (strcmp(verb, "reap-all") == 0) return reap(words[0], __WALL);
  if (strcmp(verb, "subreap") == 0) return prctl(PR_SET_CHILD_SUBREAPER, 1) || reap(words[0], 0);
  if (strcmp(verb, "again") == 0) execl(words[0], words[0], "answer", NULL);
  if (strcmp(verb, "pause") == 0) {
    puts("ready");
    fflush(stdout);
    while (access("go", F_OK) != 0) usleep(20000);
    printf("%g ", strtod("2.5", NULL));  // code that no other verb reaches
  }
  printf("answer %d, %d descriptors\n", run_new_code(7), count_descriptors());
  return strcmp(verb, "again") == 0;
}
