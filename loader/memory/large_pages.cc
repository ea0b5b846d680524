#include "loader/memory/large_pages.h"

#include <algorithm>
#include <cstring>
#include <ctime>

#include "loader/base/syscall.h"

namespace transom::memory {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;
constexpr int kFresh = MAP_PRIVATE | MAP_ANONYMOUS;

Range host_page_of(uint64_t address) { return Range{address, address + 1}.widened(host.page_size); }

// What the rest of a host page holds, beside `part`.
struct Neighbours {
  bool any = false;
  bool shared = false;
  bool file = false;
  int protection = PROT_NONE;
};

Neighbours neighbours_of(Range part) {
  const Range page = host_page_of(part.begin);
  Neighbours found;
  for (const Region& region : space.regions.overlapping(page)) {
    if (part.contains(region.range.intersection(page))) continue;
    found = {true, found.shared || region.shared, found.file || region.file,
             found.protection | region.protection};
  }
  return found;
}

// `range` as the host must treat it: a first and a last part that share their host pages, and the rest.
struct Parts {
  Range edges[2];
  Range middle;
};

Parts divide(Range range) {
  Parts parts = {{}, range.widened(host.page_size)};
  const Range head = range.intersection(host_page_of(range.begin));
  const Range tail = range.intersection(host_page_of(range.end - 1));
  if (neighbours_of(head).any) {
    parts.edges[0] = head;
    parts.middle.begin += host.page_size;
  }
  if (tail != head && neighbours_of(tail).any) {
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

// Gives `part` of a private host page new contents, in place, since other threads may be using the rest. A page
// of a file may lie past its end, where only the kernel can touch it safely; then nothing in it is worth
// keeping.
long fill_edge(Range part, const Source& source, uint64_t offset) {
  const Range page = host_page_of(part.begin);
  long result = sys(SYS_mprotect, page.begin, page.size(), kReadWrite);
  if (!failed(result) && neighbours_of(part).file &&
      sys(SYS_clock_getres, CLOCK_MONOTONIC, part.begin) == -EFAULT) {
    result = sys(SYS_mmap, page.begin, page.size(), kReadWrite, kFresh | MAP_FIXED, -1);
  }
  if (failed(result)) return result;
  std::memset(to_pointer(part.begin), 0, part.size());
  result = source.file() ? read_into(part, source.fd, offset) : 0;
  const int protection = host_protection(neighbours_of(part).protection | source.protection);
  sys(SYS_mprotect, page.begin, page.size(), protection & ~PROT_EXEC);
  return result;
}

long map_middle(Range middle, Range range, const Source& source, int where) {
  const int protection = host_protection(source.protection);
  const bool direct = !source.file() || (range.begin - source.offset) % host.page_size == 0;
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
  sys(SYS_mprotect, middle.begin, middle.size(), protection);
  return error;
}

}  // namespace

long map_in_large_pages(Range range, const Source& source, int where) {
  const Parts parts = divide(range);
  for (const Range edge : parts.edges) {
    if (!edge.empty() && (source.shared() || neighbours_of(edge).shared)) return -EINVAL;
  }
  if (source.shared() && source.file() && (range.begin - source.offset) % host.page_size != 0) return -EINVAL;
  if (!parts.middle.empty()) {
    if (const long result = map_middle(parts.middle, range, source, where); failed(result)) return result;
  }
  for (const Range edge : parts.edges) {
    if (edge.empty()) continue;
    if (const long result = fill_edge(edge, source, source.offset + edge.begin - range.begin); failed(result)) {
      return result;
    }
  }
  space.regions.assign(source.region(range));
  return static_cast<long>(range.begin);
}

long map_anywhere_skewed(uint64_t size, const Source& source, const Placement& placement) {
  const uint64_t skew = source.offset % host.page_size;
  Source aligned = source;
  aligned.offset -= skew;
  const long result = map_anywhere(size + skew, aligned, placement);
  if (failed(result)) return result;
  space.regions.erase({to_word(result), result + skew});
  return static_cast<long>(result + skew);
}

long unmap_in_large_pages(Range range) {
  const Parts parts = divide(range);
  if (!parts.middle.empty()) {
    if (const long result = sys(SYS_munmap, parts.middle.begin, parts.middle.size()); failed(result))
      return result;
  }
  space.regions.erase(range);
  for (const Range edge : parts.edges) {
    const Range page = host_page_of(edge.begin);
    if (!edge.empty()) sys(SYS_mprotect, page.begin, page.size(), page_protection(page.begin) & ~PROT_EXEC);
  }
  return 0;
}

long protect_in_large_pages(Range range, int protection) {
  const Parts parts = divide(range);
  long result = 0;
  if (!parts.middle.empty()) {
    result = sys(SYS_mprotect, parts.middle.begin, parts.middle.size(), host_protection(protection));
  }
  for (const Range edge : parts.edges) {
    if (edge.empty() || failed(result)) continue;
    const int combined = host_protection(protection | neighbours_of(edge).protection);
    result = sys(SYS_mprotect, host_page_of(edge.begin).begin, host.page_size, combined & ~PROT_EXEC);
  }
  return result;
}

long discard_in_large_pages(Range range, int advice) {
  for (const Region& region : space.regions.overlapping(range)) {
    const Range part = region.range.intersection(range);
    const Range inner = whole_host_pages(part);
    long result = 0;
    if (region.shared) {
      if (advice == MADV_REMOVE && inner != part) return -EINVAL;
      if (!inner.empty()) result = sys(SYS_madvise, inner.begin, inner.size(), advice);
    } else if (advice == MADV_REMOVE) {
      return -EINVAL;
    } else if (!region.file) {
      // The host may have a file behind a page that is now anonymous, and none behind one that is a file's. So
      // the first kind is replaced, and the second left alone.
      if (!inner.empty()) {
        result = sys(SYS_mmap, inner.begin, inner.size(), host_protection(region.protection),
                     kFresh | MAP_FIXED | MAP_NORESERVE, -1);
      }
      for (const Range edge : {Range{part.begin, inner.begin}, Range{inner.end, part.end}}) {
        for (Range rest = edge; !rest.empty() && !failed(result); rest.begin = host_page_of(rest.begin).end) {
          result = fill_edge(rest.intersection(host_page_of(rest.begin)), {.protection = region.protection}, 0);
        }
      }
    }
    if (failed(result)) return result;
  }
  return 0;
}

}  // namespace transom::memory
