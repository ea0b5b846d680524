// mremap, and System V shared memory.
#include <sys/shm.h>

#include <algorithm>
#include <cstring>

#include "loader/base/syscall.h"
#include "loader/code/aliases.h"
#include "loader/code/code.h"
#include "loader/memory/guest_ranges.h"
#include "loader/memory/large_pages.h"
#include "loader/memory/memory.h"

namespace transom::memory {
namespace {

constinit uint32_t last_segment = 0;

Region moved(Region region, Range range) {
  region.range = range;
  return region;
}

// Whether the host can move or resize just this.
bool owns_host_pages(Range range) {
  const Range pages = range.widened(host.page_size);
  return pages.begin == range.begin &&
         (pages.end == range.end || space.regions.is_free({range.end, pages.end}));
}

// The rest of the last host page becomes part of a mapping that grows, and must read as new.
void clear_tail(const Region& region, uint64_t end) {
  if (!region.file && !region.shared && region.allows(PROT_WRITE)) {
    std::memset(to_pointer(end), 0, align_up(end, host.page_size) - end);
  }
}

long move_by_copying(const Region& region, Range from, Range to) {
  if (region.shared || region.file || !region.allows(PROT_READ)) return -EINVAL;
  if (const long result = map_over(to, {}); failed(result)) return result;
  std::memcpy(to_pointer(to.begin), to_pointer(from.begin), std::min(from.size(), to.size()));
  protect(to, region.protection);
  unmap(from);
  return static_cast<long>(to.begin);
}

long move(const Region& region, Range from, Range to, int flags) {
  if (!owns_host_pages(from) || !owns_host_pages(to)) {
    return (flags & MREMAP_DONTUNMAP) != 0 ? -EINVAL : move_by_copying(region, from, to);
  }
  const long result = sys(SYS_mremap, from.begin, from.size(), to.size(), flags | MREMAP_FIXED, to.begin);
  if (failed(result)) return result;
  if (!from.empty() && (flags & MREMAP_DONTUNMAP) == 0) space.regions.erase(from);
  space.regions.assign(moved(region, to));
  if (to.size() > from.size()) clear_tail(region, to.begin + from.size());
  return result;
}

}  // namespace

long mremap(uint64_t address, uint64_t size, uint64_t new_size, int flags, uint64_t new_address) {
  const bool may_move = (flags & MREMAP_MAYMOVE) != 0;
  const bool must_move = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0;
  if ((flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 || (must_move && !may_move) ||
      ((flags & MREMAP_DONTUNMAP) != 0 && size != new_size) || address % kGuestPageSize != 0) {
    return -EINVAL;
  }
  new_size = align_up(new_size, kGuestPageSize);
  if (new_size == 0) return -EINVAL;
  const Lock lock(space.mutex);
  const Region* found = space.regions.find(address);
  const std::optional<Range> old = guest_range(address, size);
  if (found == nullptr || found->role == Role::kImage || !old) return -EFAULT;
  const Region region = *found;
  code::give_up_views({address, std::max(old->end, address + 1)});

  if (!must_move && new_size <= old->size()) {
    const Range tail = {address + new_size, old->end};
    if (tail.empty()) return static_cast<long>(address);
    code::forget(tail);
    const long result = unmap(tail);
    return failed(result) ? result : static_cast<long>(address);
  }
  if (old->empty() && !region.shared) return -EINVAL;
  if (std::min(old->size(), new_size) > region.range.end - address) return -EFAULT;
  if (new_size > kGuestAddressLimit) return -ENOMEM;
  if (!old->empty()) code::forget(*old);

  if ((flags & MREMAP_FIXED) != 0) {
    const std::optional<Range> target = guest_range(new_address, new_size);
    if (new_address % kGuestPageSize != 0 || !target || target->overlaps(*old)) return -EINVAL;
    return clear_for_guest(*target) ? move(region, *old, *target, flags) : -ENOMEM;
  }
  const std::optional<Range> grown = guest_range(address, new_size);
  if (!must_move && grown && space.regions.is_free({old->end, align_up(grown->end, host.page_size)}) &&
      address % host.page_size == 0) {
    const long result = sys(SYS_mremap, address, old->size(), new_size, 0);
    if (!failed(result)) {
      space.regions.assign(moved(region, *grown));
      clear_tail(region, old->end);
    }
    if (result != -ENOMEM) return result;
  }
  if (!may_move) return -ENOMEM;
  const long target = place(new_size, {}, [&](uint64_t hint) {
    return sys(SYS_mmap, hint, new_size, PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | insist_on(hint), -1);
  });
  if (failed(target)) return target;
  const long result = move(region, *old, {to_word(target), target + new_size}, flags);
  if (failed(result)) sys(SYS_munmap, target, new_size);
  return result;
}

long shmat(int id, uint64_t address, int flags) {
  shmid_ds segment = {};
  if (const long result = sys(SYS_shmctl, id, IPC_STAT, &segment); failed(result)) return result;
  const uint64_t size = align_up(segment.shm_segsz, host.page_size);
  const Lock lock(space.mutex);
  long result = 0;
  if (address != 0) {
    if ((flags & SHM_RND) != 0) address = align_down(address, kGuestPageSize);
    const std::optional<Range> range = guest_range(address, size);
    if (!range || ((flags & SHM_REMAP) != 0 ? !clear_for_guest(*range) : !space.regions.is_free(*range))) {
      return -EINVAL;
    }
    result = sys(SYS_shmat, id, address, flags & ~SHM_RND);
  } else {
    if ((flags & SHM_REMAP) != 0) return -EINVAL;
    // The alignment suits a segment of huge pages too.
    result = place(size, {.alignment = 2 * kMiB}, [&](uint64_t hint) {
      const long attached = sys(SYS_shmat, id, hint, flags);
      return attached == -EINVAL ? sys(SYS_shmat, id, 0, flags) : attached;
    });
  }
  if (failed(result)) return result;
  const int protection =
      PROT_READ | ((flags & SHM_RDONLY) != 0 ? 0 : PROT_WRITE) | ((flags & SHM_EXEC) != 0 ? PROT_EXEC : 0);
  Region region = Source{protection, MAP_SHARED}.region({to_word(result), result + size});
  region.segment = ++last_segment;
  space.regions.assign(region);
  code::switch_to_ordered();
  return result;
}

long shmdt(uint64_t address) {
  const Lock lock(space.mutex);
  const Region* first = space.regions.find(address);
  if (first == nullptr || first->segment == 0) return -EINVAL;
  const uint32_t segment = first->segment;
  if (const long result = sys(SYS_shmdt, address); failed(result)) return result;
  for (;;) {
    const auto above = space.regions.overlapping({address, kGuestAddressLimit});
    const auto piece = std::ranges::find(above, segment, &Region::segment);
    if (piece == above.end()) return 0;
    const Range range = piece->range;
    code::forget(range);
    space.regions.erase(range);
  }
}

}  // namespace transom::memory
