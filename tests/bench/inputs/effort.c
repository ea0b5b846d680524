// Runs a command with its output discarded, and prints as JSON the instructions of all its processes, in the
// kernel too. That is their processor time, in a virtual machine whose clock moves a nanosecond for each
// instruction.
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static long nanoseconds(struct timeval time) { return (time.tv_sec * 1000000000) + (time.tv_usec * 1000); }

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child;
  int status;
  struct rusage usage;
  if (posix_spawnp(&child, argv[1], &actions, NULL, argv + 1, environ) != 0 ||
      wait4(child, &status, 0, &usage) != child)
    return 1;
  printf("{\"instructions\": %ld}\n", nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime));
  return status != 0;
}
