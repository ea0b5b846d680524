#include "loader/space/space.h"

#include <sys/resource.h>

#include <algorithm>
#include <bit>

#include "loader/abi/segments.h"
#include "loader/base/host.h"
#include "loader/base/syscall.h"
#include "loader/space/large_pages.h"
#include "loader/space/originals.h"

namespace transom::memory {
namespace {

constexpr Range kLowArea = {kGiB, 2 * kGiB};
constexpr uint64_t kLowestAddress = 64 * kKiB;

long host_map(uint64_t address, uint64_t size, const Source& source, int where) {
  // MAP_SHARED_VALIDATE refuses this flag, as it does any that is newer.
  if ((source.flags & MAP_TYPE) == MAP_SHARED_VALIDATE) where &= ~MAP_FIXED_NOREPLACE;
  // PR_SET_MDWE does not refuse the executable stack that a program asks for.
  const int protection = source.role == Role::kStack ? source.protection & ~PROT_EXEC : source.protection;
  return sys(SYS_mmap, address, size, host_protection(protection), source.flags | where, source.fd,
             source.offset);
}

}  // namespace

void Space::lay_out() {
  constexpr uint64_t kGuestSpace = uint64_t{1} << 47;
  const uint64_t half = std::min(std::bit_floor(host.stack), kGuestSpace);
  // The kernel has drawn the loader's own address at random, unless the user asked it not to.
  const uint64_t random = align_down(to_address(this) * 16 % (half / 256), 64 * kKiB);
  // Sanitizers insist on x86-64's own layout. A host with just as many addresses keeps the loader near their
  // end.
  const uint64_t end = half == kGuestSpace / 2 ? kGuestSpace - (128 * kGiB) : half;
  // The stack's first megabyte lies in no whole 2 MiB of its mapping, which Linux before 6.7 would fill at a
  // touch.
  top = align_down(end - random, 2 * kMiB) - 64 * kKiB - random % kMiB;
  const uint64_t stack_room = std::min(half / 16, 64 * kGiB);
  area = {abi::kAddressLimit32 + abi::kWrapGuard, top - stack_room};
  cursor = area.end;
}

[[gnu::cold]] void Space::lay_out_for_i386() {
  address_limit = kAddressLimitOfI386;
  spare_area = area;
  top = abi::kAddressLimit32 - (-top % (16 * kMiB));  // as random as it was
  rlimit stack = {};
  sys(SYS_prlimit64, 0, RLIMIT_STACK, nullptr, &stack);
  const uint64_t stack_room = align_up(std::clamp<uint64_t>(stack.rlim_cur, 128 * kMiB, kGiB), kMiB) + kMiB;
  area = {kLowestAddress, top - stack_room};
  cursor = area.end;
}

long Space::place(uint64_t size, const Placement& placement, FunctionRef<long(uint64_t)> attempt) {
  const uint64_t alignment = std::max(placement.alignment, host.page_size);
  size = align_up(size, host.page_size);
  // Returns 0 if the host has something there that the table does not show.
  const auto try_at = [&](uint64_t address) {
    const long result = attempt(address);
    if (result == -EEXIST) return 0L;
    if (failed(result) || static_cast<uint64_t>(result) == address) return result;
    sys(SYS_munmap, result, size);
    return 0L;
  };

  const uint64_t hint = align_down(placement.hint, alignment);
  const uint64_t limit = placement.low ? kLowArea.end : address_limit;
  if (hint >= kLowestAddress && size <= limit && hint <= limit - size && regions.is_free({hint, hint + size})) {
    // ENOMEM may only mean that the host's addresses do not reach so far.
    if (const long result = try_at(hint); result != 0 && result != -ENOMEM) return result;
  }

  const auto search = [&](Range bounds, uint64_t slack) {
    for (uint64_t step = size; !bounds.empty(); step *= 2) {
      const uint64_t address = regions.find_gap(bounds, size, slack, alignment);
      if (address == 0) break;
      if (const long result = try_at(address)) return result;
      bounds.end = address + size - std::min(step, address);
    }
    return 0L;
  };
  const auto or_no_room = [](long result) { return result != 0 ? result : -ENOMEM; };
  if (placement.low) return or_no_room(search(kLowArea, placement.slack));
  if (placement.is_for_loader && is_32_bit_space()) return or_no_room(search(spare_area, placement.slack));
  for (const Range bounds : {Range{area.begin, cursor}, area}) {
    const long result = search(bounds, placement.slack);
    if (result > 0) cursor = result - placement.slack;
    if (result != 0) return result;
  }
  // A program matters more than its library's image.
  if (is_32_bit_space()) return or_no_room(search(area, 0));
  // The area is full: take what the host offers, if the guest can address it.
  const long result = attempt(0);
  if (failed(result) || result + size <= kGuestAddressLimit) return result;
  sys(SYS_munmap, result, size);
  return -ENOMEM;
}

long Space::map_anywhere(uint64_t size, const Source& source, const Placement& placement) {
  if (source.file() && source.offset % host.page_size != 0)
    return map_anywhere_skewed(*this, size, source, placement);
  const long result = place(
      size, placement, [&](uint64_t address) { return host_map(address, size, source, insist_on(address)); });
  if (failed(result)) return result;
  Region region = source.region({to_word(result), result + size});
  if (has_large_pages()) region.to_original = map_original(region.range, source);
  regions.assign(region);
  return result;
}

long Space::map_if_free(Range range, const Source& source) {
  if (!regions.is_free(range)) return -EEXIST;
  if (has_large_pages()) return map_in_large_pages(*this, range, source, MAP_FIXED_NOREPLACE);
  const long result = host_map(range.begin, range.size(), source, MAP_FIXED_NOREPLACE);
  if (failed(result)) return result;
  // Where the flag is unknown, the address is a mere hint.
  if (to_word(result) != range.begin) {
    sys(SYS_munmap, result, range.size());
    return -EEXIST;
  }
  regions.assign(source.region(range));
  return result;
}

long Space::map_over(Range range, const Source& source) {
  if (has_large_pages()) return map_in_large_pages(*this, range, source, MAP_FIXED);
  const long result = host_map(range.begin, range.size(), source, MAP_FIXED);
  if (!failed(result)) regions.assign(source.region(range));
  return result;
}

long Space::unmap(Range range) {
  // Only what the table shows is unmapped: the gaps may hold the loader's own memory.
  while (!range.empty()) {
    const auto present = regions.overlapping(range);
    const auto first =
        std::ranges::find_if(present, [](const Region& region) { return region.role != Role::kImage; });
    if (first == present.end()) break;
    range.begin = std::max(range.begin, first->range.begin);
    const Range run = {range.begin, regions.reach(range, PROT_NONE)};
    if (has_large_pages()) {
      if (const long result = unmap_in_large_pages(*this, run); failed(result)) return result;
    } else {
      if (const long result = sys(SYS_munmap, run.begin, run.size()); failed(result)) return result;
      regions.erase(run);
    }
    if (run.end <= area.end) cursor = std::max(cursor, run.end);
    range.begin = run.end;
  }
  return 0;
}

long Space::protect(Range range, int protection) {
  // Like the kernel, change all up to the first hole.
  const Range run = {range.begin, regions.reach(range, PROT_NONE)};
  if (run.empty()) return -ENOMEM;
  const long result = has_large_pages() ? protect_in_large_pages(*this, run, protection)
                                        : sys(SYS_mprotect, run.begin, run.size(), host_protection(protection));
  if (failed(result)) return result;
  regions.protect(run, protection);
  return run == range ? 0 : -ENOMEM;
}

int Space::page_protection(uint64_t host_page) const {
  int protection = PROT_NONE;
  for (const Region& region : regions.overlapping({host_page, host_page + host.page_size})) {
    protection |= region.protection;
  }
  return host_protection(protection);
}

}  // namespace transom::memory
