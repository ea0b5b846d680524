#include "loader/space/large_pages.h"

#include <algorithm>
#include <cstring>

#include "loader/base/guest_copy.h"
#include "loader/base/syscall.h"
#include "loader/space/originals.h"

namespace transom::memory {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kFresh = MAP_PRIVATE | MAP_ANONYMOUS;

Range host_page_of(uint64_t address) { return Range{address, address + 1}.widened(host.page_size); }

// What the rest of a host page holds, beside `part`.
struct Neighbours {
  bool any = false;
  bool shared = false;
  int protection = PROT_NONE;
};

Neighbours neighbours_of(const Space& space, Range part) {
  const Range page = host_page_of(part.begin);
  Neighbours found;
  for (const Region& region : space.regions.overlapping(page)) {
    if (part.contains(region.range.intersection(page))) continue;
    found = {true, found.shared || region.shared, found.protection | region.protection};
  }
  return found;
}

// `range` as the host must treat it: a first and a last part that share their host pages, and the rest.
struct Parts {
  Range edges[2];
  Range middle;
};

Parts divide(const Space& space, Range range) {
  Parts parts = {{}, range.widened(host.page_size)};
  const Range head = range.intersection(host_page_of(range.begin));
  const Range tail = range.intersection(host_page_of(range.end - 1));
  if (neighbours_of(space, head).any) {
    parts.edges[0] = head;
    parts.middle.begin += host.page_size;
  }
  if (tail != head && neighbours_of(space, tail).any) {
    parts.edges[1] = tail;
    parts.middle.end -= host.page_size;
  }
  return parts;
}

long read_into(Range range, int fd, uint64_t offset) {
  while (!range.empty()) {
    const long count = sys_retry(SYS_pread64, fd, range.begin, range.size(), offset);
    if (count <= 0) return count == -EBADF ? -EACCES : count;
    range.begin += count;
    offset += count;
  }
  return 0;
}

// Has write() give `part` of a private host page new contents, in place, since other threads may be using the
// rest. A page that lies past the end of a file cannot be touched; then nothing in it is worth keeping.
long write_in_page(const Space& space, Range part, int protection, FunctionRef<long()> write) {
  const Range page = host_page_of(part.begin);
  long result = sys(SYS_mprotect, page.begin, page.size(), kReadWrite);
  if (!failed(result) && !read_guest<uint8_t>(part.begin)) {
    result = sys(SYS_mmap, page.begin, page.size(), kReadWrite, kFresh | MAP_FIXED, -1);
  }
  if (failed(result)) return result;
  result = write();
  protection = host_protection(protection | neighbours_of(space, part).protection);
  sys(SYS_mprotect, page.begin, page.size(), protection & ~PROT_EXEC);
  return result;
}

long fill_edge(const Space& space, Range part, const Source& source, uint64_t offset) {
  return write_in_page(space, part, source.protection, [&] {
    std::memset(to_pointer(part.begin), 0, part.size());
    return source.file() ? read_into(part, source.fd, offset) : 0;
  });
}

bool is_skewed(Range range, const Source& source) {
  return source.file() && (range.begin - source.offset) % host.page_size != 0;
}

// For whole host pages.
long discard_private(const Space& space, const Region& region, Range pages, int advice) {
  if (!region.imitated) return sys(SYS_madvise, pages.begin, pages.size(), advice);
  if (region.file) return refill(space, region, pages);
  return sys(SYS_mmap, pages.begin, pages.size(), host_protection(region.protection),
             kFresh | MAP_FIXED | MAP_NORESERVE, -1);
}

long discard(const Space& space, const Region& region, Range part, int advice) {
  const Range inner = whole_host_pages(part);
  if (region.shared) {
    if (advice == MADV_REMOVE && inner != part) return -EINVAL;
    return inner.empty() ? 0 : sys(SYS_madvise, inner.begin, inner.size(), advice);
  }
  if (advice == MADV_REMOVE) return region.file ? -EACCES : -EINVAL;
  if (advice == MADV_FREE && region.file) return -EINVAL;
  long result = inner.empty() ? 0 : discard_private(space, region, inner, advice);
  if (!failed(result)) result = refill(space, region, {part.begin, inner.begin});
  return failed(result) ? result : refill(space, region, {inner.end, part.end});
}

long map_middle(Range middle, Range range, const Source& source, int where) {
  const int protection = host_protection(source.protection);
  const bool direct = !is_skewed(range, source);
  const long result = direct ? sys(SYS_mmap, middle.begin, middle.size(), protection, source.flags | where,
                                   source.fd, source.file() ? source.offset + middle.begin - range.begin : 0)
                             : sys(SYS_mmap, middle.begin, middle.size(), kReadWrite, kFresh | where, -1);
  if (failed(result)) return result;
  if (to_word(result) != middle.begin) {
    sys(SYS_munmap, result, middle.size());
    return -EEXIST;
  }
  if (direct) return 0;
  const Range wanted = middle.intersection(range);
  const long error = read_into(wanted, source.fd, source.offset + wanted.begin - range.begin);
  sys(SYS_mprotect, middle.begin, middle.size(), protection & ~PROT_EXEC);
  return error;
}

}  // namespace

long map_in_large_pages(Space& space, Range range, const Source& source, int where) {
  const Parts parts = divide(space, range);
  for (const Range edge : parts.edges) {
    if (!edge.empty() && (source.shared() || neighbours_of(space, edge).shared)) return -EINVAL;
  }
  if (source.shared() && is_skewed(range, source)) return -EINVAL;
  if (!parts.middle.empty()) {
    if (const long result = map_middle(parts.middle, range, source, where); failed(result)) return result;
  }
  for (const Range edge : parts.edges) {
    if (edge.empty()) continue;
    if (const long result = fill_edge(space, edge, source, source.offset + edge.begin - range.begin);
        failed(result)) {
      return result;
    }
  }
  Region region = source.region(range);
  region.imitated = is_skewed(range, source) || !parts.edges[0].empty() || !parts.edges[1].empty();
  erase_with_originals(space, range);
  region.to_original = map_original(range, source);
  space.regions.assign(region);
  return static_cast<long>(range.begin);
}

long map_anywhere_skewed(Space& space, uint64_t size, const Source& source, const Placement& placement) {
  const uint64_t skew = source.offset % host.page_size;
  Source aligned = source;
  aligned.offset -= skew;
  const long result = space.map_anywhere(size + skew, aligned, placement);
  if (failed(result)) return result;
  erase_with_originals(space, {to_word(result), result + skew});
  return static_cast<long>(result + skew);
}

long unmap_in_large_pages(Space& space, Range range) {
  const Parts parts = divide(space, range);
  if (!parts.middle.empty()) {
    if (const long result = sys(SYS_munmap, parts.middle.begin, parts.middle.size()); failed(result))
      return result;
  }
  erase_with_originals(space, range);
  for (const Range edge : parts.edges) {
    const Range page = host_page_of(edge.begin);
    if (!edge.empty())
      sys(SYS_mprotect, page.begin, page.size(), space.page_protection(page.begin) & ~PROT_EXEC);
  }
  return 0;
}

long protect_in_large_pages(const Space& space, Range range, int protection) {
  const Parts parts = divide(space, range);
  long result = 0;
  if (!parts.middle.empty()) {
    result = sys(SYS_mprotect, parts.middle.begin, parts.middle.size(), host_protection(protection));
  }
  for (const Range edge : parts.edges) {
    if (edge.empty() || failed(result)) continue;
    const int combined = host_protection(protection | neighbours_of(space, edge).protection);
    result = sys(SYS_mprotect, host_page_of(edge.begin).begin, host.page_size, combined & ~PROT_EXEC);
  }
  return result;
}

long discard_in_large_pages(const Space& space, Range range, int advice) {
  for (const Region& region : space.regions.overlapping(range)) {
    if (const long result = discard(space, region, region.range.intersection(range), advice); failed(result))
      return result;
  }
  return 0;
}

long refill(const Space& space, const Region& region, Range part) {
  if (!part.empty() && region.file && region.to_original == 0) return -ENOMEM;
  for (uint64_t page = part.begin; page < part.end; page += kGuestPageSize) {
    uint8_t wanted[kGuestPageSize];
    uint8_t present[kGuestPageSize];
    if (!region.file || !copy_from_guest(wanted, page + region.to_original, sizeof wanted))
      std::memset(wanted, 0, sizeof wanted);
    // A page that has not changed stays clean.
    if (region.protection != PROT_NONE && copy_from_guest(present, page, sizeof present) &&
        std::memcmp(present, wanted, sizeof wanted) == 0)
      continue;
    const long result = write_in_page(space, {page, page + kGuestPageSize}, region.protection, [&] {
      std::memcpy(to_pointer(page), wanted, sizeof wanted);
      return 0L;
    });
    if (failed(result)) return result;
  }
  return 0;
}

bool has_no_neighbours(const Space& space, Range range) {
  return divide(space, range).middle == range.widened(host.page_size);
}

}  // namespace transom::memory
