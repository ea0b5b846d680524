#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/runtime/guests/cases.h"

static int all_are(const uint8_t* bytes, size_t size, uint8_t value) {
  for (size_t i = 0; i < size; ++i) {
    if (bytes[i] != value) return 0;
  }
  return 1;
}

CASE(placement) {
  uint8_t* any = map_fresh(NULL, 3 * kPage, kReadWrite, 0);
  EXPECT((uintptr_t)any < 1UL << 47);
  EXPECT((uintptr_t)map_fresh(NULL, kPage, kReadWrite, MAP_32BIT) < 1UL << 31);
  void* const hint = (void*)0x1234560000;
  EXPECT(map_fresh(hint, kPage, kReadWrite, 0) == hint);
  EXPECT(map_fresh(hint, kPage, kReadWrite, 0) != hint);
  const int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
  EXPECT(mmap(any + kPage, kPage, PROT_READ, anonymous | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED &&
         errno == EEXIST);
  EXPECT(mmap(any + 1, kPage, PROT_READ, anonymous | MAP_FIXED, -1, 0) == MAP_FAILED && errno == EINVAL);
  EXPECT(mmap(NULL, 0, PROT_READ, anonymous, -1, 0) == MAP_FAILED && errno == EINVAL);
  EXPECT(mmap(NULL, 1UL << 62, PROT_READ, anonymous, -1, 0) == MAP_FAILED && errno == ENOMEM);
  EXPECT(munmap(any + kPage, kPage) == 0);
  EXPECT(mprotect(any, 3 * kPage, PROT_READ) != 0 && errno == ENOMEM);
  EXPECT(madvise(any, 3 * kPage, MADV_NORMAL) != 0 && errno == ENOMEM);
}

// Random calls on a few pages, each of which must then hold what a simple model says.
CASE(pages) {
  enum { kPages = 48, kUnmapped = -1 };
  const int file = memfd_create("pages", 0);
  for (int page = 0; page < kPages; ++page) {
    uint8_t bytes[kPage];
    EXPECT(write(file, memset(bytes, 100 + page, kPage), kPage) == kPage);
  }
  uint8_t* base = map_fresh((void*)0x2000000000, kPages * kPage, kReadWrite, 0);
  int model[kPages] = {0};
  int unchanged[kPages] = {0};
  srand(1);
  for (int step = 0; step < 400; ++step) {
    const int first = rand() % kPages;
    const int count = 1 + (rand() % (kPages - first) % 20);
    const int offset = rand() % (kPages - count + 1);
    uint8_t* start = base + (first * kPage);
    const size_t size = count * kPage;
    int action = rand() % 5;
    for (int i = first; action >= 3 && i < first + count; ++i) {
      if (model[i] == kUnmapped) action = 0;
    }
    if (action == 0) map_fresh(start, size, kReadWrite, MAP_FIXED);
    if (action == 1)
      EXPECT(mmap(start, size, kReadWrite, MAP_PRIVATE | MAP_FIXED, file, offset * kPage) == start);
    if (action == 2) EXPECT(munmap(start, size) == 0);
    if (action == 3) {
      EXPECT(mprotect(start, size, PROT_NONE) == 0 && mprotect(start, size, kReadWrite) == 0);
      memset(start, 1 + (step % 90), size);
    }
    if (action == 4) EXPECT(madvise(start, size, MADV_DONTNEED) == 0);
    for (int i = 0; i < count; ++i) {
      const int values[] = {0, 100 + offset + i, kUnmapped, 1 + (step % 90), unchanged[first + i]};
      model[first + i] = values[action];
      if (action < 3) unchanged[first + i] = values[action];
    }
    for (int i = 0; i < kPages; ++i) {
      EXPECT(model[i] == kUnmapped ||
             (base[i * kPage] == model[i] && base[(i * kPage) + kPage - 1] == model[i]));
    }
  }
}

CASE(remap) {
  uint8_t* first = map_fresh(NULL, 4 * kPage, kReadWrite, 0);
  memset(first, 9, 4 * kPage);
  EXPECT(mremap(first, kPage, 2 * kPage, 0) == MAP_FAILED && errno == ENOMEM);
  EXPECT(mremap(first, 4 * kPage, 3 * kPage, 0) == first);
  EXPECT(mremap(first, 3 * kPage, 4 * kPage, 0) == first);
  EXPECT(all_are(first, 3 * kPage, 9) && all_are(first + (3 * kPage), kPage, 0));
  uint8_t* moved = mremap(first, 2 * kPage, 100 * kPage, MREMAP_MAYMOVE);
  EXPECT(moved != MAP_FAILED && moved != first && (uintptr_t)moved < 1UL << 47);
  EXPECT(all_are(moved, 2 * kPage, 9) && all_are(moved + (2 * kPage), 98 * kPage, 0));
  EXPECT(mremap(first, kPage, kPage, 0) == MAP_FAILED && errno == EFAULT);
  EXPECT(mremap(moved, kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED, first) == first &&
         all_are(first, kPage, 9));
}

CASE(remap_file) {
  const int file = memfd_create("file", 0);
  for (uint8_t page = 0; page < 40; ++page) EXPECT(pwrite(file, &page, 1, page * kPage) == 1);
  uint8_t* const place = (uint8_t*)0x2000000000 + kPage;
  EXPECT(mmap(place, 2 * kPage, kReadWrite, MAP_PRIVATE | MAP_FIXED, file, 3 * kPage) == place &&
         close(file) == 0);
  place[0] = 99;
  EXPECT(mremap(place, 2 * kPage, 10 * kPage, 0) == place && place[9 * kPage] == 12);
  uint8_t* const elsewhere = place + (101 * kPage);
  EXPECT(mremap(place, 10 * kPage, 30 * kPage, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere) == elsewhere);
  EXPECT(elsewhere[0] == 99 && elsewhere[29 * kPage] == 32);
  EXPECT(madvise(elsewhere, kPage, MADV_DONTNEED) == 0 && *(volatile uint8_t*)elsewhere == 3);
}

CASE(wipe_on_fork) {
  volatile uint8_t* page = map_fresh(NULL, kPage, kReadWrite, 0);
  *page = 1;
  EXPECT(madvise((void*)page, kPage, MADV_WIPEONFORK) == 0);
  if (fork() == 0) _exit(*page);
  int status = 1;
  EXPECT(wait(&status) > 0 && status == 0 && *page == 1);
}

CASE(not_inherited) {
  uint8_t* page = map_fresh(NULL, kPage, kReadWrite, 0);
  EXPECT(madvise(page, kPage, MADV_DONTFORK) == 0);
  if (fork() == 0) _exit(map_fresh(page, kPage, kReadWrite, MAP_FIXED_NOREPLACE) != page);
  int status = 1;
  EXPECT(wait(&status) > 0 && status == 0 && *page == 0);
}

CASE(grows_down) {
  uint8_t* const top = map_fresh((void*)0x2000000000, kPage, kReadWrite, MAP_GROWSDOWN | MAP_FIXED);
  uint8_t* const bottom = top - (40 * kPage);
  *(volatile uint8_t*)bottom = 1;
  EXPECT(mprotect(top, kPage, PROT_READ | PROT_GROWSDOWN) == 0 && msync(bottom, 41 * kPage, MS_ASYNC) == 0);
  EXPECT(mprotect(bottom, 41 * kPage, kReadWrite) == 0 && *bottom == 1);
  EXPECT(munmap(bottom, 41 * kPage) == 0);
  EXPECT(*map_fresh(bottom, kPage, kReadWrite, MAP_FIXED_NOREPLACE) == 0);
}

CASE(program_break) {
  uint8_t* start = sbrk(0);
  start += -(uintptr_t)start % kPage;
  EXPECT(brk(start + (10 * kPage)) == 0);
  memset(start, 1, 10 * kPage);
  EXPECT(brk(start + kPage) == 0 && brk(start + (10 * kPage)) == 0);
  EXPECT(all_are(start, kPage, 1) && all_are(start + kPage, 9 * kPage, 0));
  map_fresh(start + (64 * kPage), kPage, PROT_READ, MAP_FIXED_NOREPLACE);
  EXPECT(brk(start + (100 * kPage)) != 0 && sbrk(0) == start + (10 * kPage));
}

CASE(system_v) {
  const int id = shmget(IPC_PRIVATE, 3 * kPage, 0600);
  uint8_t* one = shmat(id, NULL, 0);
  uint8_t* two = shmat(id, NULL, SHM_RDONLY);
  EXPECT(shmctl(id, IPC_RMID, NULL) == 0 && one != MAP_FAILED && two != MAP_FAILED &&
         (uintptr_t)one < 1UL << 47);
  one[2 * kPage] = 5;
  EXPECT(((volatile uint8_t*)two)[2 * kPage] == 5);
  EXPECT(shmdt(one) == 0);
  EXPECT(shmdt(one) != 0 && map_fresh(one, kPage, PROT_READ, MAP_FIXED_NOREPLACE) == one);
}

__attribute__((noinline)) static int use_stack(int megabytes) {
  volatile char frame[1 << 20];
  frame[0] = 1;
  return megabytes == 0 ? 0 : use_stack(megabytes - 1) + frame[0];
}

CASE(raised_stack_limit) {
  struct rlimit limit;
  EXPECT(getrlimit(RLIMIT_STACK, &limit) == 0);
  limit.rlim_cur = 64 << 20;
  EXPECT(setrlimit(RLIMIT_STACK, &limit) == 0);
  EXPECT(use_stack(40) == 40);
}

static int call_library(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  EXPECT(library != NULL);
  const int result = ((int (*)(void))dlsym(library, "answer"))();
  EXPECT(dlclose(library) == 0);
  return result;
}

CASE(reload_libraries) {
  for (int round = 0; round < 4; ++round)
    EXPECT(call_library("libone.so") == 1 && call_library("libtwo.so") == 2);
}

CASE(aligned_library) { EXPECT(call_library("libaligned.so") == 3); }

static int finished;
static volatile long spins;
static void* spin(void* unused) {
  while (!__atomic_load_n(&finished, __ATOMIC_RELAXED)) ++spins;
  return unused;
}

static void let_spin(void) {
  for (const long before = spins; spins - before < 1000;) usleep(1000);
}

static void* sleep_for_ever(void* unused) {
  for (;;) pause();
  return unused;
}

static int count_mappings(void) {
  FILE* maps = fopen("/proc/self/smaps", "r");
  EXPECT(maps != NULL);
  int count = 0;
  for (char line[4096]; fgets(line, sizeof line, maps) != NULL;) count += strncmp(line, "Size:", 5) == 0;
  fclose(maps);
  return count;
}

// Unlike maps, smaps shows the loader's own.
CASE(unload_beside_busy_threads) {
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, spin, NULL) == 0 &&
         pthread_create(&thread, NULL, sleep_for_ever, NULL) == 0);
  int early = 0;
  for (int round = 0; round < 40; ++round) {
    let_spin();
    if (round == 4) early = count_mappings();
    EXPECT(call_library("libone.so") == 1);
  }
  EXPECT(count_mappings() < early + 15);
}

CASE(reload_libraries_with_threads) {
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, spin, NULL) == 0);
  reload_libraries();
  __atomic_store_n(&finished, 1, __ATOMIC_RELAXED);
  EXPECT(pthread_join(thread, NULL) == 0);
}

// The addresses just below a module look free, and must be so to the guest.
CASE(map_below_module) {
  extern char __ehdr_start[];
  memset(map_fresh((void*)((uintptr_t)__ehdr_start - (1 << 20)), 1 << 20, kReadWrite, MAP_FIXED), 0xff,
         1 << 20);
  EXPECT(use_stack(1) == 1);
}

CASE(map_below_module_beside_busy_thread) {
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, spin, NULL) == 0);
  let_spin();
  Dl_info library;
  int (*answer)(void) = (int (*)(void))dlsym(dlopen("libone.so", RTLD_NOW), "answer");
  EXPECT(answer() == 1 && dladdr((void*)answer, &library) != 0);
  // Natively, something else may lie there.
  uint8_t* below = (uint8_t*)library.dli_fbase - (32 * kPage);
  if (msync(below, kPage, MS_ASYNC) != 0) *map_fresh(below, kPage, kReadWrite, MAP_FIXED) = 1;
  EXPECT(answer() == 1);
}

CASE(no_descriptors_left) {
  const struct rlimit limit = {16, 16};
  EXPECT(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  int last = -1;
  for (int fd = 0; fd >= 0; fd = dup(0)) last = fd;
  uint8_t* code = map_fresh(NULL, kPage, kAllAccess, 0);
  memcpy(code, "\xb8\x2a\0\0\0\xc3", 6);
  EXPECT(((int (*)(void))code)() == 42);
  close(last);
  EXPECT(call_library("libtwo.so") == 2 && dup(0) == last && last == 15);
}

// The calls of a dynamic linker, some of which the loader answers by itself.
CASE(segments_over_a_whole_file) {
  const int linker = MAP_PRIVATE | MAP_DENYWRITE;
  const int files[2] = {memfd_create("first", 0), memfd_create("second", 0)};
  for (int page = 0; page < 8; ++page) {
    uint8_t bytes[kPage];
    EXPECT(write(files[page / 4], memset(bytes, page, kPage), kPage) == kPage);
  }
  uint8_t* base = mmap(NULL, 4 * kPage, PROT_READ, linker, files[0], 0);
  EXPECT(mmap(base + kPage, kPage, PROT_READ | PROT_EXEC, linker | MAP_FIXED, files[0], kPage) == base + kPage);
  mmap(base + (2 * kPage), kPage, PROT_READ, linker | MAP_FIXED, files[0], 0);
  EXPECT(base[kPage] == 1 && base[2 * kPage] == 0);
  mmap(base + (2 * kPage), kPage, PROT_READ, linker | MAP_FIXED, files[0], 2L * kPage);
  EXPECT(base[2 * kPage] == 2);

  base = mmap(NULL, 4 * kPage, PROT_READ, linker, files[0], 0);
  mmap(base + kPage, kPage, PROT_READ, linker | MAP_FIXED, files[1], kPage);
  EXPECT(base[kPage] == 5);

  base = mmap(NULL, 4 * kPage, PROT_READ, linker, files[0], 0);
  EXPECT(dup2(files[1], files[0]) == files[0]);
  mmap(base + kPage, kPage, PROT_READ, linker | MAP_FIXED, files[0], kPage);
  EXPECT(base[0] == 0 && base[kPage] == 5);
}

// The loader finds a library's image by the status that the linker has asked for, which must still be the
// file's.
CASE(library_changes_after_its_status) {
  void* library = dlopen("libtwo.so", RTLD_NOW);
  Dl_info info;
  EXPECT(library != NULL && dladdr(dlsym(library, "answer"), &info) != 0);
  const size_t offset = (char*)info.dli_saddr - (char*)info.dli_fbase;
  const int second = open(info.dli_fname, O_RDONLY);
  EXPECT(dladdr(dlsym(dlopen("libone.so", RTLD_NOW), "answer"), &info) != 0);
  const int fd = open(info.dli_fname, O_RDONLY);
  struct stat status;
  for (int expected = 1; expected <= 2; ++expected) {
    EXPECT(fstat(fd, &status) == 0);
    if (expected == 2) EXPECT(dup2(second, fd) == fd);
    uint8_t* base = mmap(NULL, status.st_size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    EXPECT(((int (*)(void))(base + offset))() == expected);
  }
}
