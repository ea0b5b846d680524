// One thread keeps closing and opening descriptor 0, while another does all that makes the loader open a file.
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/support/guests/new_code.h"

static atomic_int done;

static void generate(int number) {
  if (run_new_code(number) != number) puts("wrong code");
}

static void map_module(int program) {
  munmap(mmap(NULL, 1 << 16, PROT_READ | PROT_EXEC, MAP_PRIVATE, program, 0), 1 << 16);
}

static void split_atomic(void) {
  static char* shared;
  if (shared == NULL) shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  __asm__ volatile("lock incl (%0)" : : "r"(shared + 62) : "memory");
}

static void* keep_the_loader_busy(void* words) {
  char** argv = words;
  char target[256];
  for (int round = 0; round < 100; ++round) {
    generate(round);
    map_module(100);
    split_atomic();
    if (readlink("/proc/thread-self/exe", target, sizeof target) < 0) puts("no exe");
    execl(argv[1], argv[1], NULL);
  }
  // From here on the loader holds descriptors.
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  --limit.rlim_cur;
  setrlimit(RLIMIT_NOFILE, &limit);
  generate(-1);
  done = 1;
  return NULL;
}

// The argument is an executable file that is no program.
int main(int count, char** argv) {
  if (count != 2 || dup2(open(argv[0], O_RDONLY), 100) != 100) return 2;
  pthread_t thread;
  pthread_create(&thread, NULL, keep_the_loader_busy, argv);
  int fd = 0;
  while (!done && fd == 0) {
    close(0);
    fd = open("/dev/null", O_RDONLY);
  }
  printf("descriptor %d\n", fd);
  return 0;
}
