// Calls that the host would measure in its own page sizes. Run them on the kernel with 16 KiB pages too. Each
// passes over what the kernel was built without.
#include <linux/mempolicy.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>

#include "tests/linux/guests/cases.h"

// 0 if there are none.
static size_t huge_page_size(void) {
  const char* line = strstr(get_file("/proc/meminfo", NULL), "Hugepagesize:");
  size_t kibibytes = 0;
  CHECK(line == NULL || sscanf(line, "Hugepagesize: %zu", &kibibytes) == 1);
  return kibibytes << 10;
}

// It is never touched, so the kernel need have no huge page free.
static void check_is_huge_page(char* memory, size_t size) {
  CHECK(memory != MAP_FAILED && (uintptr_t)memory % size == 0);
  CHECK(msync(memory + size - kPage, kPage, MS_ASYNC) == 0);
}

static void map_huge_pages(int flags, int fd) {
  const size_t size = huge_page_size();
  // Small mappings in between, so that the next free address is not a suitable one by chance.
  for (int i = 0; i < 4; ++i, map_pages(1, PROT_NONE)) {
    char* memory = mmap(NULL, kPage, PROT_READ, flags | MAP_NORESERVE, fd, 0);
    check_is_huge_page(memory, size);
    CHECK(munmap(memory, size) == 0 &&
          mmap(memory, kPage, PROT_READ, flags | MAP_NORESERVE | MAP_FIXED, fd, 0) == memory);
    check_is_huge_page(memory, size);
  }
}

CASE(an_anonymous_mapping_has_the_default_huge_page_size) {
  if (huge_page_size() != 0) map_huge_pages(MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1);
}

CASE(a_file_of_huge_pages_is_mapped_in_whole_ones) {
  if (huge_page_size() != 0) map_huge_pages(MAP_SHARED, memfd_create("huge", MFD_HUGETLB));
}

CASE(a_segment_of_huge_pages_is_attached_in_whole_ones) {
  const size_t size = huge_page_size();
  const int id = shmget(IPC_PRIVATE, kPage, SHM_HUGETLB | SHM_NORESERVE | 0600);
  if (size == 0 || (id < 0 && errno == EPERM)) return;
  char* memory = shmat(id, NULL, 0);
  CHECK(shmctl(id, IPC_RMID, NULL) == 0);
  check_is_huge_page(memory, size);
  CHECK(shmdt(memory) == 0);
}

CASE(any_page_can_have_a_memory_policy) {
  int mode = 0;
  if (syscall(SYS_get_mempolicy, &mode, NULL, 0, NULL, 0) != 0) return;
  char* page = (char*)map_pages(32, PROT_READ | PROT_WRITE) + kPage;
  unsigned long nodes[16] = {0};
  CHECK(syscall(SYS_get_mempolicy, NULL, nodes, 8 * sizeof nodes, NULL, MPOL_F_MEMS_ALLOWED) == 0);
  CHECK(syscall(SYS_mbind, page, kPage, MPOL_BIND, nodes, 8 * sizeof nodes, 0) == 0);
  CHECK(syscall(SYS_get_mempolicy, &mode, NULL, 0, page, MPOL_F_ADDR) == 0 && mode == MPOL_BIND);
  CHECK_FAILS(syscall(SYS_mbind, page + 1, kPage, MPOL_DEFAULT, NULL, 0, 0), EINVAL);
  int node = -1;
  *page = 1;
  CHECK(syscall(SYS_move_pages, 0, 1, &page, NULL, &node, 0) == 0 && node >= 0);
  CHECK(syscall(SYS_set_mempolicy_home_node, page, kPage, node, 0) == 0 || errno == ENOSYS);
}

CASE(any_page_of_a_process_can_be_advised) {
  char* pages = map_pages(64, PROT_READ | PROT_WRITE);
  const struct iovec pieces[] = {{pages + kPage, kPage}, {pages + 3 * kPage, 40 * kPage}};
  const long advised =
      syscall(SYS_process_madvise, syscall(SYS_pidfd_open, getpid(), 0), pieces, 2, MADV_COLD, 0);
  CHECK(advised == 41 * kPage || (advised < 0 && (errno == EPERM || errno == ENOSYS)));
}
