// Runs a command, and prints its page faults from execve on.
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  if (vfork() == 0) _exit(execv(argv[1], argv + 1));
  int status = 0;
  struct rusage usage;
  if (wait3(&status, 0, &usage) < 0 || status != 0) return 1;
  printf("%s: %ld page faults\n", argv[1], usage.ru_minflt + usage.ru_majflt);
  return 0;
}
