#include "loader/space/resizing.h"

#include <algorithm>
#include <tuple>

#include "loader/base/guest_copy.h"
#include "loader/base/syscall.h"
#include "loader/space/large_pages.h"
#include "loader/space/originals.h"

namespace transom::memory {
namespace {

// Whether the host can move or resize just this.
bool owns_host_pages(const Space& space, Range range) {
  return range.begin % host.page_size == 0 &&
         (!has_large_pages() || range.empty() || has_no_neighbours(space, range));
}

// Has change() put a mapping like the one at `from` in the host's pages at `to`, and records it. Of `to`, what
// follows the old contents is filled up to `stale_end`.
long resize(Space& space, Range from, Range to, bool imitated, uint64_t stale_end, FunctionRef<long()> change) {
  Region region = *space.regions.find(from.begin);
  const Range stale = region.shared ? Range{} : Range{to.begin + from.size(), std::min(stale_end, to.end)};
  region.to_original = duplicate_original(region, from.begin, to);
  region.range = to;
  region.imitated = imitated;
  const long changed = region.file && region.to_original == 0 && !stale.empty() ? -ENOMEM : change();
  if (failed(changed)) {
    release_original(space, region);
    return changed;
  }
  erase_with_originals(space, to);
  space.regions.assign(region);
  const long filled = refill(space, region, stale);
  return failed(filled) ? filled : static_cast<long>(to.begin);
}

long resize_on_host(Space& space, Range from, Range to, int flags) {
  return resize(space, from, to, false, align_up(to.begin + from.size(), host.page_size), [&] {
    return sys(SYS_mremap, from.begin, from.size(), to.size(), flags,
               (flags & MREMAP_FIXED) != 0 ? to.begin : 0);
  });
}

long resize_by_hand(Space& space, Range from, Range to, FunctionRef<long()> change) {
  const Region& region = *space.regions.find(from.begin);
  if (region.shared) return -EINVAL;
  return resize(space, from, to, true, region.file ? to.end : 0, change);
}

long move_by_copying(Space& space, Range from, Range to) {
  const int protection = space.regions.find(from.begin)->protection;
  return resize_by_hand(space, from, to, [&] {
    if (const long result = space.map_over(to, {}); failed(result)) return result;
    space.protect(from, PROT_READ);
    // This stops at the end of a file.
    std::ignore = copy_from_guest(to_pointer(to.begin), from.begin, std::min(from.size(), to.size()));
    space.protect(from, protection);
    return space.protect(to, protection);
  });
}

}  // namespace

long grow_in_place(Space& space, Range from, Range to) {
  const Range more = {from.end, to.end};
  if (!space.regions.is_free(more)) return -ENOMEM;
  const Region& region = *space.regions.find(from.begin);
  if (!region.imitated && owns_host_pages(space, to)) return resize_on_host(space, from, to, 0);
  const Source source = {.protection = region.protection};
  return !failed(resize_by_hand(space, from, to, [&] { return space.map_if_free(more, source); }))
             ? static_cast<long>(to.begin)
             : -ENOMEM;
}

long move_over(Space& space, Range from, Range to, int flags) {
  const bool on_host =
      !space.regions.find(from.begin)->imitated && owns_host_pages(space, from) && owns_host_pages(space, to);
  const long result =
      on_host ? resize_on_host(space, from, to, flags | MREMAP_FIXED) : move_by_copying(space, from, to);
  if (failed(result)) return result;
  if ((flags & MREMAP_DONTUNMAP) != 0) {
    if (!on_host) discard_in_large_pages(space, from, MADV_DONTNEED);
  } else if (on_host) {
    erase_with_originals(space, from);
  } else {
    space.unmap(from);
  }
  return result;
}

long move_anywhere(Space& space, Range from, uint64_t size, int flags) {
  const long target = space.place(size, {}, [&](uint64_t hint) {
    return sys(SYS_mmap, hint, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | insist_on(hint),
               -1);
  });
  if (failed(target)) return target;
  const Range to = {to_word(target), target + size};
  const long result = move_over(space, from, to, flags);
  if (failed(result)) {
    erase_with_originals(space, to);
    sys(SYS_munmap, target, size);
  }
  return result;
}

}  // namespace transom::memory
