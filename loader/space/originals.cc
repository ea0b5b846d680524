#include "loader/space/originals.h"

#include <algorithm>

#include "loader/base/heap.h"
#include "loader/base/host.h"
#include "loader/base/syscall.h"

namespace transom::memory {
namespace {

bool is_needed(const Space& space, uint64_t page, uint64_t to_original) {
  return std::ranges::any_of(
      space.regions.overlapping({page - to_original, page - to_original + host.page_size}),
      [&](const Region& region) { return region.to_original == to_original; });
}

}  // namespace

uint64_t map_original(Range range, const Source& source) {
  if (!source.file() || source.shared()) return 0;
  const uint64_t skew = source.offset % host.page_size;
  const long result =
      map_for_loader(0, skew + range.size(), PROT_READ, MAP_PRIVATE, source.fd, source.offset - skew);
  return failed(result) ? 0 : result + skew - range.begin;
}

uint64_t duplicate_original(const Region& region, uint64_t from, Range to) {
  if (region.to_original == 0) return 0;
  const uint64_t skew = (from + region.to_original) % host.page_size;
  const long first = sys(SYS_mremap, from + region.to_original - skew, host.page_size, host.page_size,
                         MREMAP_MAYMOVE | MREMAP_DONTUNMAP);
  if (failed(first)) return 0;
  const long whole = sys(SYS_mremap, first, host.page_size, skew + to.size(), MREMAP_MAYMOVE);
  if (!failed(whole)) return whole + skew - to.begin;
  sys(SYS_munmap, first, host.page_size);
  return 0;
}

void erase_with_originals(Space& space, Range range) {
  for (;;) {
    const Regions above = space.regions.from(range.begin);
    if (range.empty() || above.empty() || above.front().range.begin >= range.end) return;
    Region gone = above.front();
    gone.range = gone.range.intersection(range);
    space.regions.erase(gone.range);
    release_original(space, gone);
  }
}

void release_original(const Space& space, const Region& region) {
  if (region.to_original == 0) return;
  Range pages = Range{region.range.begin + region.to_original, region.range.end + region.to_original}.widened(
      host.page_size);
  if (is_needed(space, pages.begin, region.to_original)) pages.begin += host.page_size;
  if (is_needed(space, pages.end - host.page_size, region.to_original)) pages.end -= host.page_size;
  if (!pages.empty()) sys(SYS_munmap, pages.begin, pages.size());
}

}  // namespace transom::memory
