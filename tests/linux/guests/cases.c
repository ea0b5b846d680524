#include "tests/linux/guests/cases.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>

extern const struct Case __start_cases[], __stop_cases[];

char** arguments;
char program[PATH_MAX];

void fail(const char* file, int line, const char* condition) {
  dprintf(STDOUT_FILENO, "%s:%d: failed: %s (errno %d)\n", file, line, condition, errno);
  _exit(1);
}

int wait_for(pid_t child) {
  int status = -1;
  CHECK(child > 0);
  CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) == child);
  return status;
}

int status_of(void (*body)(void)) {
  const pid_t child = fork();
  if (child == 0) {
    // qemu-user comments on a death by signal.
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    body();
    _exit(0);
  }
  return wait_for(child);
}

void put_file(const char* path, const void* bytes, size_t size, mode_t mode) {
  const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
  CHECK(fd >= 0 && write(fd, bytes, size) == (ssize_t)size && close(fd) == 0);
}

char* get_file(const char* path, size_t* size) {
  enum { kCapacity = 4 << 20 };
  char* bytes = calloc(1, kCapacity);
  const int fd = open(path, O_RDONLY);
  CHECK(fd >= 0);
  size_t filled = 0;
  for (ssize_t count; (count = read(fd, bytes + filled, kCapacity - 1 - filled)) > 0;) filled += count;
  close(fd);
  if (size != NULL) *size = filled;
  return bytes;
}

void* map_pages(size_t count, int protection) {
  void* pages = mmap(NULL, count * kPage, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(pages != MAP_FAILED);
  return pages;
}

char* map_edge(int below, int above) {
  char* pages = map_pages(3 * kLargestHostPage / kPage, below);
  char* edge = pages + 2 * kLargestHostPage - (size_t)pages % kLargestHostPage;
  CHECK(mprotect(edge, kLargestHostPage, above) == 0);
  return edge;
}

int kernel_is_before(int major, int minor) {
  struct utsname names;
  int found[2];
  CHECK(uname(&names) == 0 && sscanf(names.release, "%d.%d", &found[0], &found[1]) == 2);
  return found[0] < major || (found[0] == major && found[1] < minor);
}

static int remove_entry(const char* path, const struct stat* status, int type, struct FTW* place) {
  (void)status, (void)type, (void)place;
  return remove(path);
}

static int run_case(const struct Case* entry) {
  char folder[] = "/tmp/transom-case.XXXXXX";
  CHECK(mkdtemp(folder) != NULL);
  fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    struct rlimit no_cores = {0, 0};
    CHECK(getrlimit(RLIMIT_CORE, &no_cores) == 0);
    no_cores.rlim_cur = 0;
    CHECK(chdir(folder) == 0 && setrlimit(RLIMIT_CORE, &no_cores) == 0);
    entry->run();
    exit(0);
  }
  const int status = wait_for(child);
  nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
  if (status == 0) printf("ok %s\n", entry->name);
  if (status != 0) printf("FAILED %s: wait status %#x\n", entry->name, status);
  return status != 0;
}

int main(int count, char** words) {
  arguments = words;
  if (count == 2 && strcmp(words[1], "--list") == 0) {
    for (const struct Case* entry = __start_cases; entry != __stop_cases; ++entry) {
      if (!entry->is_role) puts(entry->name);
    }
    return 0;
  }
  if (realpath("/proc/self/exe", program) == NULL) program[0] = '\0';
  int ran = 0;
  int failed = 0;
  for (const struct Case* entry = __start_cases; entry != __stop_cases; ++entry) {
    if (count > 1 ? strcmp(words[1], entry->name) != 0 : entry->is_role) continue;
    if (entry->is_role) {
      entry->run();
      return 0;
    }
    ++ran;
    failed += run_case(entry);
  }
  return ran == 0 || failed != 0;
}
