// The calls that ask about pages, or write them back: the host wants them in its own page size.
#include <algorithm>
#include <cstring>

#include "loader/base/guest_copy.h"
#include "loader/base/syscall.h"
#include "loader/memory/guest_ranges.h"
#include "loader/memory/large_pages.h"
#include "loader/memory/memory.h"

namespace transom::memory {
namespace {

// Programs probe for holes with these calls, and an image must look like one.
std::optional<Range> mapped_range(uint64_t address, uint64_t size) {
  const std::optional<Range> range = guest_range(address, size);
  const Lock lock(space.mutex);
  return range && space.regions.reach(*range, PROT_NONE) == range->end ? range : std::nullopt;
}

}  // namespace

long msync(uint64_t address, uint64_t size, int flags) {
  if (address % kGuestPageSize != 0) return -EINVAL;
  const uint64_t skew = address % host.page_size;
  const long result = sys(SYS_msync, address - skew, size == 0 ? 0 : size + skew, flags);
  return result == 0 && size != 0 && !mapped_range(address, size) ? -ENOMEM : result;
}

long mincore(uint64_t address, uint64_t size, uint64_t vector) {
  if (address % kGuestPageSize != 0) return -EINVAL;
  const std::optional<Range> range = mapped_range(address, size);
  if (!range) return -ENOMEM;
  if (!has_large_pages()) return sys(SYS_mincore, address, size, vector);
  constexpr size_t kBatch = 1024;
  for (Range rest = *range; !rest.empty();) {
    const size_t count = std::min(rest.size() / kGuestPageSize, kBatch);
    const Range pages = Range{rest.begin, rest.begin + (count * kGuestPageSize)}.widened(host.page_size);
    uint8_t of_host[kBatch];
    uint8_t of_guest[kBatch];
    if (const long result = sys(SYS_mincore, pages.begin, pages.size(), of_host); failed(result)) return result;
    for (size_t i = 0; i < count; ++i, rest.begin += kGuestPageSize) {
      of_guest[i] = of_host[(rest.begin - pages.begin) / host.page_size];
    }
    if (!copy_to_guest(std::exchange(vector, vector + count), of_guest, count)) return -EFAULT;
  }
  return 0;
}

}  // namespace transom::memory
