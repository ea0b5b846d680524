#include "loader/memory/resizing.h"

#include <algorithm>
#include <tuple>

#include "loader/base/guest_copy.h"
#include "loader/base/syscall.h"
#include "loader/memory/large_pages.h"
#include "loader/memory/originals.h"

namespace transom::memory {
namespace {

// Whether the host can move or resize just this.
bool owns_host_pages(Range range) {
  return range.begin % host.page_size == 0 && (!has_large_pages() || range.empty() || has_no_neighbours(range));
}

// Has change() put a mapping like the one at `from` in the host's pages at `to`, and records it. Of `to`, what
// follows the old contents is filled up to `stale_end`.
long resize(Range from, Range to, bool imitated, uint64_t stale_end, FunctionRef<long()> change) {
  Region region = *space.regions.find(from.begin);
  const Range stale = region.shared ? Range{} : Range{to.begin + from.size(), std::min(stale_end, to.end)};
  region.to_original = duplicate_original(region, from.begin, to);
  region.range = to;
  region.imitated = imitated;
  const long changed = region.file && region.to_original == 0 && !stale.empty() ? -ENOMEM : change();
  if (failed(changed)) {
    release_original(region);
    return changed;
  }
  erase_with_originals(to);
  space.regions.assign(region);
  const long filled = refill(region, stale);
  return failed(filled) ? filled : static_cast<long>(to.begin);
}

long resize_on_host(Range from, Range to, int flags) {
  return resize(from, to, false, align_up(to.begin + from.size(), host.page_size), [&] {
    return sys(SYS_mremap, from.begin, from.size(), to.size(), flags,
               (flags & MREMAP_FIXED) != 0 ? to.begin : 0);
  });
}

long resize_by_hand(Range from, Range to, FunctionRef<long()> change) {
  const Region& region = *space.regions.find(from.begin);
  if (region.shared) return -EINVAL;
  return resize(from, to, true, region.file ? to.end : 0, change);
}

long move_by_copying(Range from, Range to) {
  const int protection = space.regions.find(from.begin)->protection;
  return resize_by_hand(from, to, [&] {
    if (const long result = map_over(to, {}); failed(result)) return result;
    protect(from, PROT_READ);
    // This stops at the end of a file.
    std::ignore = copy_from_guest(to_pointer(to.begin), from.begin, std::min(from.size(), to.size()));
    protect(from, protection);
    return protect(to, protection);
  });
}

}  // namespace

long grow_in_place(Range from, Range to) {
  const Range more = {from.end, to.end};
  if (!space.regions.is_free(more)) return -ENOMEM;
  const Region& region = *space.regions.find(from.begin);
  if (!region.imitated && owns_host_pages(to)) return resize_on_host(from, to, 0);
  const Source source = {.protection = region.protection};
  return !failed(resize_by_hand(from, to, [&] { return map_if_free(more, source); }))
             ? static_cast<long>(to.begin)
             : -ENOMEM;
}

long move_over(Range from, Range to, int flags) {
  const bool on_host =
      !space.regions.find(from.begin)->imitated && owns_host_pages(from) && owns_host_pages(to);
  const long result = on_host ? resize_on_host(from, to, flags | MREMAP_FIXED) : move_by_copying(from, to);
  if (failed(result)) return result;
  if ((flags & MREMAP_DONTUNMAP) != 0) {
    if (!on_host) discard_in_large_pages(from, MADV_DONTNEED);
  } else if (on_host) {
    erase_with_originals(from);
  } else {
    unmap(from);
  }
  return result;
}

long move_anywhere(Range from, uint64_t size, int flags) {
  const long target = place(size, {}, [&](uint64_t hint) {
    return sys(SYS_mmap, hint, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | insist_on(hint),
               -1);
  });
  if (failed(target)) return target;
  const Range to = {to_word(target), target + size};
  const long result = move_over(from, to, flags);
  if (failed(result)) {
    erase_with_originals(to);
    sys(SYS_munmap, target, size);
  }
  return result;
}

}  // namespace transom::memory
