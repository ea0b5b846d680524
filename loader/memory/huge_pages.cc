#include "loader/memory/huge_pages.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/statfs.h>

#include "loader/base/bits.h"
#include "loader/base/heap.h"
#include "loader/base/host.h"
#include "loader/base/syscall.h"

namespace transom::memory {
namespace {

constexpr uint64_t kFewestPagesInOne = 16;
constexpr uint64_t kLargestHugePage = 16 * kGiB;

// Of a readable mapping that nothing uses: the kernel splits one only between its pages.
uint64_t probe_page_size(uint64_t address) {
  uint64_t size = host.page_size;
  while (size < kLargestHugePage && sys(SYS_mprotect, address, size, PROT_NONE) == -EINVAL) size *= 2;
  return size;
}

}  // namespace

bool suits_huge_pages(uint64_t address) { return address % (kFewestPagesInOne * host.page_size) == 0; }

uint64_t huge_page_size_of_flags(int mmap_flags) {
  if ((mmap_flags & MAP_HUGETLB) == 0) return 0;
  if (const unsigned shift = mmap_flags >> MAP_HUGE_SHIFT & MAP_HUGE_MASK) {
    const uint64_t size = uint64_t{1} << shift;
    return size <= kLargestHugePage ? size : 0;
  }
  const long sample =
      map_for_loader(0, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_NORESERVE);
  if (failed(sample)) return 0;
  const uint64_t size = probe_page_size(sample);
  sys(SYS_munmap, sample, size);
  return size;
}

uint64_t huge_page_size_of_file(int fd) {
  struct statfs system;
  return !failed(sys(SYS_fstatfs, fd, &system)) && system.f_type == HUGETLBFS_MAGIC ? system.f_bsize : 0;
}

uint64_t huge_page_size_of_segment(int id) {
  const long sample = sys(SYS_shmat, id, 0, SHM_RDONLY);
  if (failed(sample)) return 0;
  const uint64_t size = probe_page_size(sample);
  sys(SYS_shmdt, sample);
  return size != host.page_size ? size : 0;
}

}  // namespace transom::memory
