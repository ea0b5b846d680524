// 4 KiB guest pages on a host whose pages are larger.
//
// A host page that several guest mappings share is private memory, filled by reading, and allows whatever any
// of them allows. So is a private file mapping whose address and offset differ within the host's page. A region
// that was made in either way is IMITATED. A shared mapping cannot be imitated so: one that would need it fails
// with EINVAL.
#pragma once

#include "loader/base/host.h"
#include "loader/space/space.h"

namespace transom::memory {

inline bool has_large_pages() { return host.page_size != kGuestPageSize; }

// The host pages that lie wholly in `range`; empty, and at its end, if there are none.
inline Range whole_host_pages(Range range) {
  const Range inner = {align_up(range.begin, host.page_size), align_down(range.end, host.page_size)};
  return inner.empty() ? Range{range.end, range.end} : inner;
}

// `where` is MAP_FIXED or MAP_FIXED_NOREPLACE.
long map_in_large_pages(Space& space, Range range, const Source& source, int where);
// For a file offset that is no multiple of the host's page size.
long map_anywhere_skewed(Space& space, uint64_t size, const Source& source, const Placement& placement);
long unmap_in_large_pages(Space& space, Range range);
// The caller updates the table.
long protect_in_large_pages(const Space& space, Range range, int protection);
// MADV_DONTNEED and the like.
long discard_in_large_pages(const Space& space, Range range, int advice);
// Makes `part` of a private region read as it would if it had just been mapped.
long refill(const Space& space, const Region& region, Range part);
// Whether no other mapping has a part in its host pages.
bool has_no_neighbours(const Space& space, Range range);

}  // namespace transom::memory
