// What Linux added from 6.2 to 6.12. Each case passes at once on an older kernel.
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "tests/linux/guests/cases.h"

enum {
  kCachestat = 451,
  kFchmodat2,
  kFutexWake = 454,
  kFutexWait,
  kFutexRequeue,
  kStatmount,
  kListmount,
  kMseal = 462
};

CASE(newer_calls_reach_the_kernel) {
  if (kernel_is_before(6, 12)) return;
  struct stat status;
  put_file("file", "x", 1, 0600);
  CHECK(syscall(kFchmodat2, AT_FDCWD, "file", 0640, AT_SYMLINK_NOFOLLOW) == 0);
  CHECK(stat("file", &status) == 0 && status.st_mode == (S_IFREG | 0640));
  uint64_t pages[5];
  CHECK(syscall(kCachestat, open("file", O_RDWR), (uint64_t[2]){0, 0}, pages, 0) == 0 && pages[0] == 1);

  uint32_t word = 1;
  const unsigned flags = FUTEX_32 | FUTEX_PRIVATE_FLAG;
  CHECK(syscall(kFutexWake, &word, UINT32_MAX, 1, flags) == 0);
  CHECK_FAILS(syscall(kFutexWait, &word, 0, UINT32_MAX, flags, NULL, 0), EAGAIN);
  struct futex_waitv pair[2] = {{1, (uintptr_t)&word, flags, 0}, {0, (uintptr_t)pages, flags, 0}};
  CHECK(syscall(kFutexRequeue, pair, 0, 1, 1) == 0);

  uint64_t request[3] = {sizeof request, UINT64_MAX, 0};
  uint64_t mount;
  CHECK(syscall(kListmount, request, &mount, 1, 0) == 1);
  uint64_t description[64];
  CHECK(syscall(kStatmount, (uint64_t[3]){sizeof request, mount, 2}, description, sizeof description, 0) == 0);
  CHECK(description[5] == mount);
}

CASE(newer_prctl_gives_the_guests_auxiliary_vector) {
  if (kernel_is_before(6, 4)) return;
  size_t size;
  const char* expected = get_file("/proc/self/auxv", &size);
  char copy[1024];
  CHECK(prctl(0x41555856, copy, sizeof copy, 0, 0) >= (long)size && memcmp(copy, expected, size) == 0);
}

CASE(newer_mseal_fixes_single_pages) {
  if (kernel_is_before(6, 10)) return;
  char* pages = map_pages(5, PROT_READ | PROT_WRITE | PROT_EXEC);
  char* constants = pages + 2 * kPage;
  CHECK(mprotect(constants, kPage, PROT_READ) == 0 && munmap(pages + 4 * kPage, kPage) == 0);
  CHECK_FAILS(syscall(kMseal, pages + 1, kPage, 0), EINVAL);
  CHECK_FAILS(syscall(kMseal, pages, kPage, 1), EINVAL);
  CHECK_FAILS(syscall(kMseal, pages, 5 * kPage, 0), ENOMEM);
  CHECK(syscall(kMseal, pages + kPage, kPage + 1, 0) == 0);

  CHECK_FAILS(munmap(pages, 2 * kPage), EPERM);
  CHECK_FAILS(mprotect(constants, kPage, PROT_READ | PROT_WRITE), EPERM);
  CHECK_FAILS(mmap(constants, kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), EPERM);
  CHECK_FAILS(mremap(constants, kPage, 2 * kPage, MREMAP_MAYMOVE), EPERM);
  CHECK_FAILS(mremap(pages, kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED, constants), EPERM);
  CHECK_FAILS(madvise(constants, kPage, MADV_DONTNEED), EPERM);
  CHECK(madvise(pages + kPage, kPage, MADV_DONTNEED) == 0);
  CHECK(munmap(pages, kPage) == 0 && mprotect(pages + 3 * kPage, kPage, PROT_READ) == 0);
  for (int value = 1; value <= 2; ++value) {
    memcpy(pages + kPage, (char[]){'\xb8', value, 0, 0, 0, '\xc3'}, 6);
    CHECK(((int (*)(void))(pages + kPage))() == value);
  }
}
