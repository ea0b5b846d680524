// What the guest learns of its machine and of itself.
#include <asm/prctl.h>
#include <dirent.h>
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/linux/guests/cases.h"

CASE(the_machine_is_x86_64) {
  struct utsname names;
  CHECK(uname(&names) == 0 && strcmp(names.machine, "x86_64") == 0);
  CHECK(strcmp((const char*)getauxval(AT_PLATFORM), BY_WIDTH("x86_64", "i686")) == 0);
  const char* text = get_file("/proc/cpuinfo", NULL);
  CHECK(strstr(text, "\nvendor_id\t: ") && strstr(text, " sse4_2 ") && strstr(text, " avx2 "));
  long count = 0;
  for (; (text = strstr(text, "processor\t: ")) != NULL; ++text) ++count;
  CHECK(count == sysconf(_SC_NPROCESSORS_ONLN));
}

#ifdef __x86_64__
CASE(syscall_changes_only_rax_rcx_and_r11) {
  long number = 100000, next, flags, expected_next;
  register long r11 __asm__("r11");
  __asm__ volatile("stc; syscall; 1: lea 1b(%%rip), %3; mov $0, %k2; setc %b2"
                   : "+a"(number), "=c"(next), "=d"(flags), "=S"(expected_next), "=r"(r11));
  CHECK(r11 & 1);
  CHECK(number == -ENOSYS && next == expected_next && flags == 1);
}

CASE(arch_prctl_moves_the_segments) {
  static volatile uint64_t words[2] = {0, 42};
  uint64_t base = 0, word = 0;
  CHECK(syscall(SYS_arch_prctl, ARCH_GET_FS, &base) == 0 && base == pthread_self());
  CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, words) == 0);
  __asm__ volatile("mov %%gs:8, %0" : "=r"(word));
  CHECK(word == 42 && syscall(SYS_arch_prctl, ARCH_GET_GS, &base) == 0 && base == (uint64_t)words);
  CHECK_FAILS(syscall(SYS_arch_prctl, ARCH_SET_GS, -4096L), EPERM);
  CHECK_FAILS(syscall(SYS_arch_prctl, ARCH_GET_FS, BAD_POINTER), EFAULT);
  CHECK_FAILS(syscall(SYS_arch_prctl, 0x7777, 0), EINVAL);
  CHECK_FAILS(prctl(PR_SVE_GET_VL), EINVAL);
}
#endif

CASE(semaphore_status_has_the_x86_layout) {
  const int set = semget(IPC_PRIVATE, 3, 0600);
  struct semid_ds status;
  const int result = semctl(set, 0, IPC_STAT, &status);
  CHECK(semctl(set, 0, IPC_RMID) == 0 && result == 0);
  CHECK(status.sem_nsems == 3 && status.sem_otime == 0 && status.sem_ctime > 1000000);
}

CASE(the_vdso_tells_the_time) {
  void* vdso = dlopen(BY_WIDTH("linux-vdso.so.1", "linux-gate.so.1"), RTLD_NOW | RTLD_NOLOAD);
  CHECK(vdso != NULL);
  int (*get_time)(clockid_t, struct timespec*) = dlvsym(vdso, "__vdso_clock_gettime", "LINUX_2.6");
  struct timespec before, now;
  struct timeval after;
  CHECK(syscall(SYS_clock_gettime, CLOCK_REALTIME_COARSE, &before) == 0);
  const time_t seconds = time(NULL);
  CHECK(get_time != NULL && get_time(CLOCK_REALTIME, &now) == 0 && gettimeofday(&after, NULL) == 0);
  CHECK(before.tv_sec <= seconds && seconds <= now.tv_sec && now.tv_sec <= after.tv_sec);
  CHECK(get_time(1000, &now) == -EINVAL);
  CHECK(clock_getres(CLOCK_MONOTONIC, &now) == 0 && sched_getcpu() >= 0);
}

CASE(proc_self_exe_is_the_guest) {
  char by_pid[64];
  snprintf(by_pid, sizeof by_pid, "/proc/%d/exe", getpid());
  const int self = open("/proc/self", O_PATH);
  const char* names[] = {"/proc/self/exe", "/proc/thread-self/exe", by_pid, "exe", "../self/./exe"};
  struct stat truth, status;
  CHECK(stat(program, &truth) == 0);
  for (size_t i = 0; i < sizeof names / sizeof *names; ++i) {
    char target[4096] = "";
    CHECK(readlinkat(self, names[i], target, sizeof target) > 0 && strcmp(target, program) == 0);
    CHECK(fstatat(self, names[i], &status, 0) == 0 && status.st_ino == truth.st_ino);
    ElfW(Ehdr) header;
    CHECK(read(openat(self, names[i], O_RDONLY), &header, sizeof header) > 0 &&
          header.e_machine == BY_WIDTH(EM_X86_64, EM_386));
  }
  put_file("exe", "mine", 4, 0600);
  CHECK(strcmp(get_file("exe", NULL), "mine") == 0);
}

static int exe_ends_with(const char* end) {
  char name[4096] = "";
  const long size = readlink("/proc/self/exe", name, sizeof name - 1);
  return size > 0 && strcmp(name + size - strlen(end), end) == 0;
}

ROLE(move_own_file) {
  CHECK(exe_ends_with("/first"));
  CHECK(rename("first", "second") == 0 && exe_ends_with("/second"));
  CHECK(open("/proc/self/exe", O_RDONLY) >= 0);
  put_file("first", "another", 7, 0755);
  CHECK(rename("first", "second") == 0 && exe_ends_with("/second (deleted)"));
  char first_byte = 0;
  CHECK(read(open("/proc/self/exe", O_RDONLY), &first_byte, 1) < 0 || first_byte == ELFMAG0);
}

CASE(proc_self_exe_follows_the_file) {
  size_t size = 0;
  const char* bytes = get_file(program, &size);
  put_file("first", bytes, size, 0755);
  CHECK(execl("./first", "first", "move_own_file", NULL) == 0);
}

ROLE(show_title) {
  size_t size = 0;
  const char expected[] = "a title\0show_title\0\0last";
  const char* text = get_file("/proc/self/cmdline", &size);
  CHECK(size == sizeof expected && memcmp(text, expected, size) == 0);
  memset(arguments[0], 'x', size);
  strcpy(arguments[0] + size, "y");
  text = get_file("/proc/self/cmdline", NULL);
  CHECK(strspn(text, "x") == size && strcmp(text + size, "y") == 0);
}

static void exec_show_title(void) {
  execle(program, "a title", "show_title", "", "last", NULL, (char*[]){"ROOM=for a title", NULL});
  _exit(1);
}

CASE(proc_self_cmdline_follows_the_title) { CHECK(status_of(exec_show_title) == 0); }

CASE(proc_self_auxv_is_the_guests) {
  size_t size = 0;
  const char* copy = get_file("/proc/self/auxv", &size);
  char** end = environ;
  while (*end != NULL) ++end;
  CHECK(size > 16 * sizeof(ElfW(auxv_t)));
  // The kernel rounds an i386 vector up to 64-bit pairs.
  CHECK(memcmp(copy, end + 1, size - BY_WIDTH(0, 24)) == 0);
}

// The line's permissions and name, with one space between.
static const char* mapping_of(const void* address) {
  static char result[4200];
  for (char* line = strtok(get_file("/proc/self/maps", NULL), "\n"); line; line = strtok(NULL, "\n")) {
    unsigned long begin, end;
    char access[5];
    int name = 0;
    CHECK(sscanf(line, "%lx-%lx %4s %*x %*s %*u %n", &begin, &end, access, &name) == 3);
    CHECK(strstr(line, "/transom") == NULL || strstr(line, program) != NULL);
    if (begin <= (uintptr_t)address && (uintptr_t)address < end) {
      snprintf(result, sizeof result, "%s %s", access, line + name);
      return result;
    }
  }
  return "";
}

CASE(proc_self_maps_may_be_long) {
  enum { kCount = 600 };
  char* pages = map_pages(kCount, PROT_NONE);
  for (long i = 1; i < kCount; i += 2) CHECK(mprotect(pages + i * kPage, kPage, PROT_READ) == 0);
  const char* text = get_file("/proc/self/maps", NULL);
  for (long i = 1; i < kCount - 1; ++i) {
    char line[64];
    snprintf(line, sizeof line, "\n%lx-%lx %s ", (unsigned long)pages + i * kPage,
             (unsigned long)pages + (i + 1) * kPage, i % 2 == 1 ? "r--p" : "---p");
    CHECK((text = strstr(text, line)) != NULL);
  }
}

CASE(proc_self_maps_shows_the_guests_view) {
  char* code = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC);
  *code = '\xc3';
  ((void (*)(void))code)();
  CHECK(strcmp(mapping_of(code), "rwxp ") == 0);
  CHECK(strcmp(mapping_of(&code), "rw-p [stack]") == 0);
  CHECK(strcmp(mapping_of(malloc(1)), "rw-p [heap]") == 0);
  CHECK(strcmp(mapping_of((void*)getauxval(AT_SYSINFO_EHDR)), "r-xp [vdso]") == 0);
  const char* text = mapping_of(mapping_of);
  CHECK(strncmp(text, "r-xp ", 5) == 0 && strcmp(text + 5, program) == 0);
  CHECK(*mapping_of(NULL) == '\0');
  pthread_attr_t attributes;
  void* stack;
  size_t size;
  CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
  CHECK(pthread_attr_getstack(&attributes, &stack, &size) == 0 && (size_t)((char*)&code - (char*)stack) < size);
}

// Bytes that no cache has seen.
static void run_new_code(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int value = (int)now.tv_nsec;
  char* code = map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC);
  memcpy(code, "\xb8????\xc3", 6);
  memcpy(code + 1, &value, sizeof value);
  CHECK(((int (*)(void))code)() == value);
}

static int count_descriptors(void) {
  DIR* listing = opendir("/proc/self/fd");
  int count = 0;
  for (struct dirent* entry; (entry = readdir(listing)) != NULL;) count += entry->d_name[0] != '.';
  closedir(listing);
  return count - 1;
}

CASE(the_loaders_descriptors_are_hidden) {
  enum { kLimit = 64 };
  closefrom(3);
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){kLimit, 1024}) == 0);
  run_new_code();
  CHECK(count_descriptors() == 3);
  for (int fd = 3; fd < 2048; ++fd) {
    struct stat status;
    CHECK_FAILS(fcntl(fd, F_GETFD), EBADF);
    CHECK_FAILS(fstat(fd, &status), EBADF);
    CHECK_FAILS(dup(fd), EBADF);
    CHECK_FAILS(close(fd), EBADF);
  }
  CHECK(syscall(SYS_close_range, 3, ~0U, 0) == 0);
  run_new_code();
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
  for (int fd = 1000; fd < 1024; ++fd) CHECK(dup2(1, fd) == fd);
  run_new_code();
  CHECK(count_descriptors() == 3 + 24);
  CHECK_FAILS(wait(NULL), ECHILD);
}

CASE(new_code_runs_when_descriptors_have_run_out) {
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 20}) == 0);
  int last = -1;
  for (int fd; (fd = dup(1)) >= 0;) last = fd;
  CHECK(last == 19);
  run_new_code();
}

CASE(new_code_runs_with_no_descriptors_allowed) {
  CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
  run_new_code();
  CHECK(mmap(NULL, kPage, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
  CHECK(strtod("2.5", NULL) == 2.5);
}

CASE(proc_files_can_be_read_when_no_file_may_be_written) {
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_FSIZE, &limit) == 0);
  CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, limit.rlim_max}) == 0);
  // qemu-user makes its own /proc/self/maps in a file, so this is the one to try.
  const char* text = get_file("/proc/cpuinfo", NULL);
  CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0 && strstr(text, " sse2 ") != NULL);
}

CASE(reading_may_imply_running) {
  CHECK(personality(READ_IMPLIES_EXEC) != -1);
  void* code = memcpy(map_pages(1, PROT_READ | PROT_WRITE), "\xb8\x2a\0\0\0\xc3", 6);
  CHECK(((int (*)(void))code)() == 42);
}

ROLE(exit_if_i686) {
  struct utsname names;
  CHECK(uname(&names) == 0 && strcmp(names.machine, "i686") == 0 && personality(~0U) == PER_LINUX32);
  CHECK(personality(PER_LINUX) == PER_LINUX32 && uname(&names) == 0 && strcmp(names.machine, "x86_64") == 0);
}

CASE(the_machine_may_pose_as_i686) {
  CHECK(personality(PER_LINUX32) == PER_LINUX);
  CHECK(execl(program, "cases", "exit_if_i686", NULL) == 0);
}

CASE(new_code_runs_after_chroot) {
  // Only root may, and tests under qemu-user are root in their own namespace.
  if (chroot(".") != 0) CHECK(errno == EPERM && geteuid() != 0);
  closefrom(3);
  run_new_code();
  CHECK(status_of(run_new_code) == 0);
}
