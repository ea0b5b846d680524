// The calls that ask about pages, place them or write them back: the host wants them in its own page size.
#include <sys/uio.h>

#include <algorithm>
#include <cstring>

#include "loader/base/guest_copy.h"
#include "loader/base/syscall.h"
#include "loader/code/process_memory.h"
#include "loader/memory/guest_ranges.h"
#include "loader/memory/memory.h"
#include "loader/space/large_pages.h"

namespace transom::memory {
namespace {

// Programs probe for holes with these calls, and an image must look like one.
std::optional<Range> mapped_range(uint64_t address, uint64_t size) {
  const std::optional<Range> range = guest_range(address, size);
  code::LockedMemory memory(code::process_memory);
  return range && memory->space.regions.reach(*range, PROT_NONE) == range->end ? range : std::nullopt;
}

// call(address, size) gets every host page that holds a part of the range.
long on_host_pages(uint64_t address, uint64_t size, FunctionRef<long(uint64_t, uint64_t)> call) {
  if (address % kGuestPageSize != 0) return -EINVAL;
  const uint64_t skew = address % host.page_size;
  return call(address - skew, size == 0 || size > kGuestAddressLimit ? size : size + skew);
}

}  // namespace

long msync(uint64_t address, uint64_t size, int flags) {
  const long result = on_host_pages(
      address, size, [&](uint64_t begin, uint64_t bytes) { return sys(SYS_msync, begin, bytes, flags); });
  return result == 0 && size != 0 && !mapped_range(address, size) ? -ENOMEM : result;
}

long mbind(uint64_t address, uint64_t size, int mode, uint64_t nodes, uint64_t node_limit, unsigned flags) {
  return on_host_pages(address, size, [&](uint64_t begin, uint64_t bytes) {
    return sys(SYS_mbind, begin, bytes, mode, nodes, node_limit, flags);
  });
}

long set_mempolicy_home_node(uint64_t address, uint64_t size, uint64_t node, uint64_t flags) {
  return on_host_pages(address, size, [&](uint64_t begin, uint64_t bytes) {
    return sys(SYS_set_mempolicy_home_node, begin, bytes, node, flags);
  });
}

long process_madvise(int process, uint64_t vector, uint64_t length, int advice, unsigned flags) {
  if (!has_large_pages() || length == 0 || length > UIO_MAXIOV)
    return sys(SYS_process_madvise, process, vector, length, advice, flags);
  long advised = 0;
  for (uint64_t i = 0; i < length; ++i) {
    const auto piece = read_guest<iovec>(vector + (i * sizeof(iovec)));
    if (!piece) return -EFAULT;
    const std::optional<Range> range = guest_range(to_address(piece->iov_base), piece->iov_len);
    long result = -EINVAL;
    if (range && range->begin % kGuestPageSize == 0) {
      // As for madvise, advice to a part of a host page must not reach the rest.
      const Range pages = whole_host_pages(*range);
      const iovec whole = {to_pointer(align_down(pages.begin, host.page_size)), pages.size()};
      result = sys(SYS_process_madvise, process, &whole, 1, advice, flags);
    }
    if (failed(result)) return advised != 0 ? advised : result;
    advised += static_cast<long>(piece->iov_len);
  }
  return advised;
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
