// On a host with large pages, each private file mapping has an ORIGINAL: a read-only mapping of the same bytes
// in the loader's own memory. It serves where the host cannot go back to the file itself, long after the guest
// has closed it.
#pragma once

#include "loader/space/space.h"

namespace transom::memory {

// Each gives a Region::to_original, or 0 if there is none to be had.
uint64_t map_original(Range range, const Source& source);
// For a mapping that will show at `to` what the region shows from `from` on.
uint64_t duplicate_original(const Region& region, uint64_t from, Range to);

// Takes the range from the table, and unmaps what no region needs any more.
void erase_with_originals(Space& space, Range range);
// For a region that is not in the table.
void release_original(const Space& space, const Region& region);

}  // namespace transom::memory
