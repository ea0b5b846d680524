#include "loader/memory/program_areas.h"

#include <sys/resource.h>

#include <algorithm>

#include "loader/base/host.h"
#include "loader/base/syscall.h"
#include "loader/base/watches.h"
#include "loader/code/process_memory.h"
#include "loader/memory/memory.h"

namespace transom::memory {
namespace {

// A higher limit takes effect as the stack gets there.
constexpr uint64_t kLargestFirstStack = 256 * kMiB;
constexpr uint64_t kStackStep = 256 * kKiB;
constexpr int kStackFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK;

// Where the main stack may grow to, for those who hold no lock.
constinit std::atomic<uint64_t> stack_floor = 0;
constinit std::atomic<uint64_t> first_stack_begin = 0;
constinit std::atomic<bool> has_growing_mapping = false;

uint64_t stack_limit(const Space& space) {
  rlimit limit = {};
  sys(SYS_prlimit64, 0, RLIMIT_STACK, nullptr, &limit);
  return align_down(std::min<uint64_t>(limit.rlim_cur, space.top - space.area.end - kMiB), host.page_size);
}

bool grow_down(Space& space, const Region& region, uint64_t address) {
  const Range more = {align_down(address, kGuestPageSize), region.range.begin};
  if (more.empty() || more.begin < kStackGuardGap || region.range.end - more.begin > stack_limit(space))
    return false;
  const Region* near = nullptr;
  for (const Region& below : space.regions.overlapping({more.begin - kStackGuardGap, more.begin}))
    near = &below;
  if (near != nullptr && !near->grows_down && near->protection != PROT_NONE) return false;
  return !failed(space.map_if_free(more, {.protection = region.protection, .grows_down = true}));
}

}  // namespace

Range map_main_stack(Space& space, uint64_t needed, int protection) {
  const Source source = {.protection = protection, .flags = kStackFlags, .role = Role::kStack};
  const uint64_t least = align_up(needed + (32 * kKiB), host.page_size);
  const uint64_t limit = stack_limit(space);
  // RLIMIT_AS may leave no room for all of it.
  for (uint64_t size = std::max(std::min(limit, kLargestFirstStack), least); size >= least;
       size = align_down(size / 4, host.page_size)) {
    const long result = space.map_anywhere(size, source, {.hint = space.top - size});
    if (failed(result)) continue;
    stack_floor = space.area.end;
    first_stack_begin = result;
    set_watch(kGrowingStacks, size < limit);
    return space.main_stack = {to_word(result), result + size};
  }
  return {};
}

bool grow_stack(Space& space, uint64_t address) {
  const Regions above = space.regions.from(address);
  if (!above.empty() && above.front().grows_down) return grow_down(space, above.front(), address);
  Range& stack = space.main_stack;
  if (address >= stack.begin || address < space.area.end) return false;
  const uint64_t lowest = stack.end - stack_limit(space);
  const Region* region = space.regions.find(stack.begin);
  if (address < lowest || region == nullptr) return false;
  const Range more = {std::max(lowest, align_down(address, kStackStep)), stack.begin};
  if (failed(space.map_if_free(
          more, {.protection = region->protection, .flags = kStackFlags, .role = Role::kStack}))) {
    return false;
  }
  stack.begin = more.begin;
  return true;
}

bool shrink_stack(Space& space, uint64_t stack_pointer) {
  Range& stack = space.main_stack;
  const Region* lowest = space.regions.find(stack.begin);
  if (lowest == nullptr || lowest->role != Role::kStack || !lowest->allows(PROT_WRITE)) return false;
  // Zeros come back as the stack grows again.
  const uint64_t end = std::min(lowest->range.end, stack.contains(stack_pointer) ? stack_pointer : stack.end);
  const auto* used =
      std::find_if(to_pointer<const uint64_t>(stack.begin), to_pointer<const uint64_t>(align_down(end, 8)),
                   [](uint64_t word) { return word != 0; });
  const Range spare = {stack.begin, align_down(to_address(used) - kGuestPageSize, kStackStep)};
  if (spare.end <= spare.begin || failed(space.unmap(spare))) return false;
  first_stack_begin = stack.begin = spare.end;
  set_watch(kGrowingStacks, true);
  return true;
}

bool may_grow_to(uint64_t address) {
  if (has_growing_mapping.load(std::memory_order_relaxed)) return address >= kStackGuardGap;
  return address >= stack_floor.load(std::memory_order_relaxed) &&
         address < first_stack_begin.load(std::memory_order_relaxed);
}

void note_growing_mapping() {
  has_growing_mapping = true;
  set_watch(kGrowingStacks, true);
}

long brk(uint64_t address) {
  code::LockedMemory memory(code::process_memory);
  Range& heap = memory->space.heap;
  if (address >= heap.begin && address <= address_limit) {
    const uint64_t old_end = align_up(heap.end, kGuestPageSize);
    const uint64_t new_end = align_up(address, kGuestPageSize);
    long result = 0;
    if (new_end > old_end)
      result = memory->space.map_if_free(
          {old_end, new_end}, {.protection = with_implied(PROT_READ | PROT_WRITE), .role = Role::kHeap});
    if (new_end < old_end) {
      memory->forget({new_end, old_end});
      result = memory->space.unmap({new_end, old_end});
    }
    if (!failed(result)) heap.end = address;
  }
  return static_cast<long>(heap.end);
}

}  // namespace transom::memory
