#include "loader/linux/seals.h"

#include <sys/mman.h>

#include <algorithm>

#include "loader/base/watches.h"
#include "loader/code/process_memory.h"
#include "loader/linux/calls.h"

namespace transom::os {
namespace {

// Under code::process_memory. Nothing ever leaves it.
constinit memory::RegionTable sealed;

Range pages_of(uint64_t address, uint64_t size) { return {address, address + align_up(size, kGuestPageSize)}; }

// A malformed range is left for the call itself to refuse.
bool touches_seal(uint64_t address, uint64_t size) {
  const Range range = pages_of(address, size);
  return address % kGuestPageSize == 0 && range.begin < range.end && !sealed.is_free(range);
}

bool would_discard(int advice) {
  return memory::discards_contents(advice) || advice == MADV_DONTFORK || advice == MADV_WIPEONFORK;
}

// Discarding is refused only where it would do what a write could not.
bool has_sealed_constants(const memory::Space& space, Range range) {
  return range.begin < range.end && std::ranges::any_of(
                                        space.regions.overlapping(range),
                                        [&](const memory::Region& region) {
                                          return !region.file && !region.shared && !region.allows(PROT_WRITE) &&
                                                 !sealed.is_free(region.range.intersection(range));
                                        });
}

bool breaks_seal(uint32_t number, const Arguments& words) {
  const code::LockedMemory memory(code::process_memory);
  switch (number) {
    case number_of("mmap"):
      return (words[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED && touches_seal(words[0], words[1]);
    case number_of("mremap"):
      return touches_seal(words[0], std::max<uint64_t>(words[1], 1)) ||
             ((words[3] & MREMAP_FIXED) != 0 && touches_seal(words[4], words[2]));
    case number_of("madvise"):
      return would_discard(static_cast<int>(words[2])) &&
             has_sealed_constants(memory->space, pages_of(words[0], words[1]));
    case number_of("brk"): {
      const Range heap = memory->space.heap;
      const uint64_t first_lost = align_up(words[0], kGuestPageSize);
      return heap.contains(words[0]) && first_lost < heap.end &&
             touches_seal(first_lost, heap.end - first_lost);
    }
    default: return touches_seal(words[0], words[1]);
  }
}

}  // namespace

std::optional<long> refusal_by_seal(uint32_t number, const Arguments& words) {
  switch (number) {
    case number_of("mmap"):
    case number_of("mprotect"):
    case number_of("munmap"):
    case number_of("mremap"):
    case number_of("madvise"): return breaks_seal(number, words) ? std::optional(-EPERM) : std::nullopt;
    case number_of("brk"): return breaks_seal(number, words) ? std::optional(memory::brk(0)) : std::nullopt;
    default: return std::nullopt;
  }
}

long sys_mseal(Address address, uint64_t size, uint64_t flags) {
  const Range range = pages_of(address, size);
  if (flags != 0 || address % kGuestPageSize != 0 || range.end < range.begin || (size != 0 && range.empty()))
    return -EINVAL;
  if (size == 0) return 0;
  const code::LockedMemory memory(code::process_memory);
  if (memory->space.regions.reach(range, PROT_NONE) != range.end) return -ENOMEM;
  sealed.assign({range});
  set_watch(kSeals, true);
  return 0;
}

}  // namespace transom::os
