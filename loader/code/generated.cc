#include "loader/code/generated.h"

#include <algorithm>

#include "loader/base/host.h"
#include "loader/base/statistics.h"
#include "loader/base/syscall.h"
#include "loader/code/aliases.h"
#include "loader/code/perf_map.h"
#include "loader/code/readers.h"
#include "loader/memory/space.h"

namespace transom::code {
namespace {

using abi::Scope;
using memory::space;
using State = PrivateUnit::State;

constexpr uint64_t kLongestInstruction = 15;
constexpr uint64_t kBlockWindow = 512;
constexpr uint64_t kWindowBefore = kKiB;
constexpr uint64_t kWindowAfter = 8 * kKiB;

// A page that faults this often within the period is checked for the time given.
constexpr uint32_t kTooManyFaults = 48;
constexpr uint64_t kFaultPeriodMs = 250;
constexpr uint64_t kCheckedMs = 2000;

// A host page with private units in it.
struct Page {
  uint64_t address;
  bool watched = false;
  uint32_t faults = 0;
  uint64_t first_fault = 0;
  uint64_t checked_until = 0;
  Array<PrivateUnit*> units = {};
};

constinit Array<Page*> pages;  // ascending
constinit memory::RegionTable unwatchable;
constinit uint64_t next_expiry = UINT64_MAX;

uint64_t milliseconds() {
  uint64_t ticks = 0;
  uint64_t frequency = 0;
  asm volatile("mrs %0, cntvct_el0; mrs %1, cntfrq_el0" : "=r"(ticks), "=r"(frequency));
  return ticks / std::max<uint64_t>(frequency / 1000, 1);
}

std::span<Page*> pages_in(Range range) {
  const auto first_from = [](uint64_t address) {
    return std::ranges::lower_bound(pages, address, {}, &Page::address);
  };
  Page** first = first_from(align_down(range.begin, host.page_size));
  return {first, std::max(first, first_from(range.end))};
}

PrivateUnit& store(std::span<const uint8_t> bytes, Scope scope, const uint8_t* source,
                   std::optional<uint64_t> gate) {
  PrivateUnit& unit = store_unit(bytes, scope, source, gate);
  if (perf_map::wanted) perf_map::add_unit(unit.view().header(), 0);
  return unit;
}

void enlist(PrivateUnit& unit, uint64_t address) {
  const std::span<Page*> found = pages_in({address, address + 1});
  Page* page =
      found.empty() ? *pages.insert(found.data(), create<Page>(align_down(address, host.page_size))) : found[0];
  if (page->units.empty() || page->units.back() != &unit) page->units.push_back(&unit);
}

void kill(PrivateUnit& unit) {
  for (Page* page : pages_in(unit.guest))
    page->units.erase_if([&](const PrivateUnit* other) { return other == &unit; });
  unit.kill();
  count(statistics.invalidations);
}

// Newest first. `visit` may kill the unit that it is given.
template <typename Visit>
void for_each_unit(const Page& page, Visit visit) {
  for (size_t i = page.units.size(); i-- != 0;) visit(*page.units[i]);
}

void start_checking(Page& page) {
  page.checked_until = milliseconds() + kCheckedMs;
  next_expiry = std::min(next_expiry, page.checked_until);
}

void expire_checks() {
  const uint64_t now = next_expiry == UINT64_MAX ? 0 : milliseconds();
  if (now < next_expiry) return;
  next_expiry = UINT64_MAX;
  for (Page* page : pages) {
    if (page->checked_until > now) {
      next_expiry = std::min(next_expiry, page->checked_until);
    } else if (std::exchange(page->checked_until, 0) != 0) {
      for_each_unit(*page, kill);
    }
  }
}

// The part of `range` around `address` that may run, and whose changes either can be watched or cannot.
Range executable_around(uint64_t address, Range range, bool watchable) {
  range.end = space.regions.reach({address, range.end}, PROT_EXEC);
  if (space.regions.reach({range.begin, address}, PROT_EXEC) != address) {
    range.begin = std::max(range.begin, align_down(address, kGuestPageSize));
  }
  if (!watchable || range.end == address) return {range.begin, range.end};
  const auto exclude = [&](Range other) {
    if (other.end <= address) {
      range.begin = std::max(range.begin, other.end);
    } else {
      range.end = std::min(range.end, std::max(other.begin, address));
    }
  };
  for (const memory::Region& region : space.regions.overlapping(range)) {
    const bool exposed = region.shared && !is_ours_alone(region.range.intersection(range));
    if (exposed || region.role == memory::Role::kStack) exclude(region.range);
  }
  for (const Page* page : pages_in(range)) {
    if (page->checked_until != 0) exclude({page->address, page->address + host.page_size});
  }
  return range;
}

// Calls visit(address, protection) for each writable host page that shows this one's bytes.
template <typename Visit>
void for_each_writable_view(const Page& page, Visit visit) {
  const auto visit_if_writable = [&](Range view) {
    const int protection = memory::page_protection(view.begin);
    if ((protection & PROT_WRITE) != 0) visit(view.begin, protection & ~PROT_EXEC);
  };
  const Range own = {page.address, page.address + host.page_size};
  visit_if_writable(own);
  for_each_alias(own, visit_if_writable);
}

void unwatch(Page& page) {
  if (!std::exchange(page.watched, false)) return;
  for_each_writable_view(
      page, [](uint64_t address, int protection) { sys(SYS_mprotect, address, host.page_size, protection); });
  // Only now, since a system call that finds no watch does not wait for the lock.
  --watched_pages;
}

bool watch(Page& page) {
  if (page.watched) return true;
  bool protected_all = true;
  for_each_writable_view(page, [&](uint64_t address, int /*protection*/) {
    if (!std::exchange(page.watched, true)) ++watched_pages;
    const Range view = {address, address + host.page_size};
    protected_all = protected_all && unwatchable.is_free(view) && !kernel_may_write(view) &&
                    !failed(sys(SYS_mprotect, address, host.page_size, PROT_READ));
  });
  if (protected_all) return true;
  start_checking(page);
  unwatch(page);
  return false;
}

// Calls visit for each page in `range`, and for each that shows the same bytes.
template <typename Visit>
void for_each_page_showing(Range range, Visit visit) {
  const auto visit_all = [&](Range some) {
    for (Page* page : pages_in(some)) visit(*page);
  };
  visit_all(range);
  for_each_alias(range.widened(host.page_size), visit_all);
}

void suspend_all(const Page& page) {
  for_each_unit(page, [](PrivateUnit& unit) {
    if (unit.source != nullptr && !unit.gated()) unit.suspend();
  });
}

// The units are stopped first, so that none runs once a write can go unseen.
void stop_watching(Range range) {
  bool any = false;
  for_each_page_showing(range, [&](const Page& page) {
    suspend_all(page);
    any = true;
  });
  if (!any) return;
  synchronise_threads();
  for_each_page_showing(range, unwatch);
}

bool unchanged(const PrivateUnit& unit) {
  return executable_around(unit.guest.begin, unit.guest, !unit.gated()) == unit.guest &&
         std::memcmp(unit.source, to_pointer(unit.guest.begin), unit.guest.size()) == 0;
}

// Says whether the unit is true now, and will be stopped when it no longer is.
bool arm(const PrivateUnit& unit) {
  if (!unchanged(unit)) return false;
  if (unit.gated()) return true;
  const uint32_t watched_before = watched_pages;
  // Another thread may have written just before a new watch began.
  return std::ranges::all_of(pages_in(unit.guest), [](Page* page) { return watch(*page); }) &&
         (watched_pages == watched_before || unchanged(unit));
}

void count_fault(Page& page) {
  const uint64_t now = milliseconds();
  if (now - page.first_fault > kFaultPeriodMs) {
    page.first_fault = now;
    page.faults = 0;
  }
  if (++page.faults == kTooManyFaults) start_checking(page);
}

}  // namespace

uint64_t find_private(uint64_t guest_address, Scope scope) {
  for (const Page* page : pages_in({guest_address, guest_address + 1})) {
    for (size_t i = page->units.size(); i-- != 0;) {
      PrivateUnit& unit = *page->units[i];
      const uint64_t found = unit.find(guest_address);
      if (found == 0 || (unit.scope != scope && unit.scope != choose_window(guest_address, scope).scope))
        continue;
      if (unit.gated() && !unchanged(unit)) {
        kill(unit);
      } else if (revalidate(unit)) {
        return found;
      }
    }
  }
  return 0;
}

Window choose_window(uint64_t guest_address, Scope scope) {
  if (guest_address >= kGuestAddressLimit) return {{}, scope};
  if (is_optimised(scope)) {
    const Range wide = {guest_address - std::min(guest_address, kWindowBefore), guest_address + kWindowAfter};
    const Range range = executable_around(guest_address, wide, true);
    // The first instruction must be whole, if it is whole in memory.
    const Range first = {guest_address, guest_address + kLongestInstruction};
    if (range.end > guest_address && range.end >= space.regions.reach(first, PROT_EXEC)) return {range, scope};
    scope = Scope::kPreciseBlock;
  }
  const uint64_t size = scope == Scope::kInstruction ? kLongestInstruction : kBlockWindow;
  return {executable_around(guest_address, {guest_address, guest_address + size}, false), scope};
}

void add_generated_unit(std::span<const uint8_t> bytes, uint64_t guest_address, const Window& window,
                        const uint8_t* source) {
  expire_checks();
  if (arena_is_wasteful()) discard_units({0, kGuestAddressLimit});
  const uint64_t guest_base = abi::UnitView(bytes.data()).header().guest_base;
  const auto gate = is_optimised(window.scope) ? std::nullopt : std::optional(guest_address);
  PrivateUnit& unit = store(bytes, window.scope, source + (guest_base - window.range.begin), gate);
  const Range covered = unit.guest.widened(host.page_size);
  for (uint64_t page = covered.begin; page < covered.end; page += host.page_size) enlist(unit, page);
  if (!arm(unit)) kill(unit);
  count(statistics.generated_units);
}

void add_module_unit(std::span<const uint8_t> bytes, Scope scope) {
  PrivateUnit& unit = store(bytes, scope, nullptr, std::nullopt);
  for (const abi::Entry& entry : unit.view().entries()) enlist(unit, unit.guest.begin + entry.guest_offset);
}

bool revalidate(PrivateUnit& unit) {
  if (unit.state == State::kSuspended) {
    if (arm(unit)) {
      unit.revive();
    } else {
      kill(unit);
    }
  }
  return unit.state == State::kLive;
}

bool allow_writes(Range range) {
  range.end = std::min(range.end, kGuestAddressLimit);
  bool any = false;
  for_each_page_showing(range, [&](Page& page) {
    if (page.watched) count_fault(page);
    any = any || page.watched;
  });
  if (any) stop_watching(range);
  return any;
}

void keep_unwatched(Range range) {
  unwatchable.assign({range.widened(kGuestPageSize)});
  allow_writes(range);
}

void allow_watching(Range range) {
  if (!unwatchable.is_free(range)) unwatchable.erase(range);
}

void suspend_units(Range range) {
  for (const Page* page : pages_in(range)) {
    // A gate would not notice that the bytes may no longer run.
    for_each_unit(*page, [&](PrivateUnit& unit) {
      if (unit.gated() && unit.guest.overlaps(range)) kill(unit);
    });
  }
  stop_watching(range);
}

void discard_units(Range range) {
  const std::span<Page*> some = pages_in(range);
  for (const Page* page : some) {
    for_each_unit(*page, [&](PrivateUnit& unit) {
      if (unit.guest.overlaps(range)) kill(unit);
    });
  }
  stop_watching(range);
  Page** kept = some.data();
  for (Page* page : some) {
    if (page->units.empty()) {
      page->units.reset();
      destroy(page);
    } else {
      *kept++ = page;
    }
  }
  if (!some.empty()) pages.erase(kept, some.data() + some.size());
}

}  // namespace transom::code
