// What /proc says of a program with no name, and of mappings.
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "tests/linux/guests/cases.h"

// Its arguments are the name that it should have, the file that it is a copy of, and whether to start again.
ROLE(examine_nameless_self) {
  unlink("copy");
  char name[PATH_MAX] = "";
  CHECK(readlink("/proc/self/exe", name, sizeof name) > 0 && strcmp(name, arguments[2]) == 0);
  size_t size;
  size_t expected_size;
  const char* bytes = get_file("/proc/self/exe", &size);
  const char* expected = get_file(arguments[3], &expected_size);
  CHECK(size == expected_size && memcmp(bytes, expected, size) == 0);
  struct stat by_name;
  struct stat opened;
  CHECK(stat("/proc/self/exe", &by_name) == 0 && fstat(open("/proc/self/exe", O_RDONLY), &opened) == 0);
  CHECK(by_name.st_ino == opened.st_ino && by_name.st_size == (off_t)size && by_name.st_nlink == 0);
  if (arguments[4] != NULL)
    CHECK(execl("/proc/self/exe", "x", arguments[1], arguments[2], arguments[3], NULL) == 0);
}

static void run_nameless(int from_memory) {
  size_t size;
  const char* bytes = get_file("original", &size);
  char name[PATH_MAX + 32] = "/memfd:stage (deleted)";
  char* words[] = {"x", "examine_nameless_self", name, "original", "again", NULL};
  CHECK(geteuid() != 0 || setuid(65534) == 0);
  if (from_memory) {
    const int file = memfd_create("stage", MFD_CLOEXEC);
    CHECK(write(file, bytes, size) == (ssize_t)size && fexecve(file, words, environ) == 0);
  }
  put_file("copy", bytes, size, 0755);
  CHECK(realpath("copy", name) != NULL && strcat(name, " (deleted)") && execv("copy", words) == 0);
}

static void run_deleted(void) { run_nameless(0); }
static void run_from_memory(void) { run_nameless(1); }

CASE(proc_self_exe_opens_and_runs_with_no_name_and_no_privilege) {
  size_t size;
  const char* bytes = get_file(program, &size);
  put_file("original", bytes, size, 0644);
  CHECK(chmod(".", 0777) == 0 && status_of(run_deleted) == 0 && status_of(run_from_memory) == 0);
}

// Has the lines that are not figures.
static char* mappings_in(const char* text) {
  char* kept = calloc(1, strlen(text) + 1);
  for (const char* end; (end = strchr(text, '\n')) != NULL; text = end + 1) {
    if (*text < 'A' || *text > 'Z') strncat(kept, text, end + 1 - text);
  }
  return kept;
}

// Into a buffer that is there already, so that no mapping changes.
static void read_into(char* buffer, size_t capacity, const char* path) {
  const int fd = open(path, O_RDONLY);
  for (ssize_t count; (count = read(fd, buffer, capacity - 1)) > 0; capacity -= count) buffer += count;
  CHECK(close(fd) == 0);
}

static char* make_mappings(void) {
  char* pages = map_pages(64, PROT_NONE);
  CHECK(mprotect(pages + 16 * kPage, 32 * kPage, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
  CHECK(mprotect(pages + kPage, kPage, PROT_READ) == 0);
  memset(pages + 16 * kPage, 0xc3, 32 * kPage);
  ((void (*)(void))(pages + 20 * kPage))();
  return pages + 16 * kPage;
}

CASE(proc_smaps_describes_the_guests_mappings) {
  static char maps[1 << 16], smaps[1 << 20];
  char start[32];
  snprintf(start, sizeof start, "\n%lx-", (unsigned long)make_mappings());
  read_into(maps, sizeof maps, "/proc/self/maps");
  read_into(smaps, sizeof smaps, "/proc/self/smaps");
  CHECK(strcmp(mappings_in(smaps), maps) == 0);
  const char* entry = strstr(smaps, start);
  CHECK(entry != NULL);
  const char* figures =
      "Size:                128 kB\nKernelPageSize:        4 kB\nMMUPageSize:           4 kB\nRss:             "
      "    128 kB\n";
  CHECK(strncmp(strstr(entry, "Size:"), figures, strlen(figures)) == 0);
  CHECK(strncmp(strstr(entry, "VmFlags:"), "VmFlags: rd wr ex mr", 20) == 0);
}

CASE(proc_maps_of_another_guest_is_what_that_sees_itself) {
  enum { kCapacity = 1 << 16 };
  char* own_view = mmap(NULL, kCapacity, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  int ready[2];
  CHECK(pipe(ready) == 0);
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    make_mappings();
    read_into(own_view, kCapacity, "/proc/self/maps");
    CHECK(write(ready[1], "", 1) == 1);
    for (;;) pause();
  }
  char path[64];
  CHECK(read(ready[0], path, 1) == 1);
  snprintf(path, sizeof path, "/proc/%d/maps", child);
  CHECK(strcmp(get_file(path, NULL), own_view) == 0);
  snprintf(path, sizeof path, "/proc/%d/task/%d/smaps", child, child);
  CHECK(strcmp(mappings_in(get_file(path, NULL)), own_view) == 0);
}
