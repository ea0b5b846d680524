#include "loader/code/generated.h"

#include <algorithm>

#include "loader/base/assert.h"
#include "loader/base/clock.h"
#include "loader/base/host.h"
#include "loader/base/statistics.h"
#include "loader/base/syscall.h"
#include "loader/base/watches.h"

namespace transom::code {

// A host page with private units in it.
struct Page {
  uint64_t address;
  bool write_protected = false;
  bool open = true;
  bool has_had_gates = false;
  Range span = {};            // holds all the units' entries and dependencies here
  Range shadowed = {};        // holds all the dependencies of those that have no gate
  uint8_t* shadow = nullptr;  // as large as the page
  uint32_t faults = 0;
  uint64_t first_fault = 0;
  uint64_t checked_until = 0;
  Array<PrivateUnit*> units = {};

  [[nodiscard]] Range range() const { return {address, address + host.page_size}; }
  [[nodiscard]] uint8_t* shadow_of(uint64_t guest_address) const { return shadow + (guest_address - address); }
  [[nodiscard]] bool is_as_shadowed(Range some) const {
    return some.empty() || std::memcmp(shadow_of(some.begin), to_pointer(some.begin), some.size()) == 0;
  }

  // For a closed page.
  void cast_shadow(Range some) {
    if (shadow == nullptr) shadow = static_cast<uint8_t*>(allocate(host.page_size));
    const Range all = shadowed.joined(some.intersection(range()));
    if (all == shadowed) return;
    const Range known = shadowed.empty() ? Range{all.end, all.end} : shadowed;
    for (const Range part : {Range{all.begin, known.begin}, Range{known.end, all.end}}) {
      if (!part.empty()) std::memcpy(shadow_of(part.begin), to_pointer(part.begin), part.size());
    }
    shadowed = all;
  }
};

namespace {

using abi::Scope;
using State = PrivateUnit::State;

constexpr uint64_t kLongestInstruction = 15;
constexpr uint64_t kBlockWindow = 512;
constexpr uint64_t kWindowBefore = kKiB;
constexpr uint64_t kWindowAfter = 8 * kKiB;

// A page that faults this often within the period is checked for the time given.
constexpr uint32_t kTooManyFaults = 48;
constexpr uint64_t kFaultPeriodMs = 250;
constexpr uint64_t kCheckedMs = 2000;

constexpr size_t kRememberedFallen = 16;

// Newest first. `visit` may kill the unit that it is given.
template <typename Visit>
void for_each_unit(const Page& page, Visit visit) {
  for (size_t i = page.units.size(); i-- != 0;) visit(*page.units[i]);
}

}  // namespace

inline std::span<Page*> GeneratedCode::pages_in(Range range) const {
  if (recent_ < pages_.size() && pages_[recent_]->range().contains(range) && !range.empty())
    return {&pages_[recent_], 1};
  return search_pages(range);
}

std::span<Page*> GeneratedCode::search_pages(Range range) const {
  const auto first_from = [&](uint64_t address) {
    return std::ranges::lower_bound(pages_, address, {}, &Page::address);
  };
  Page** first = first_from(align_down(range.begin, host.page_size));
  if (range.empty() || first == pages_.end() || (*first)->address >= range.end) return {first, first};
  recent_ = first - pages_.begin();
  return {first, range.end - (*first)->address <= host.page_size ? first + 1 : first_from(range.end)};
}

bool GeneratedCode::is_closed(Range range) const {
  const std::span<Page*> some = pages_in(range);
  return some.size() * host.page_size == range.widened(host.page_size).size() &&
         std::ranges::none_of(some, &Page::open);
}

PrivateUnit& GeneratedCode::store(std::span<const uint8_t> bytes, Scope scope, const uint8_t* source,
                                  std::optional<uint64_t> gate) {
  PrivateUnit& unit = arena_.store(bytes, scope, source, gate);
  if (PerfMap::wanted) perf_map_.add_unit(unit.view().header());
  return unit;
}

Page& GeneratedCode::page_at(uint64_t address) {
  const std::span<Page*> found = pages_in({address, address + 1});
  return found.empty() ? **pages_.insert(found.data(), create<Page>(align_down(address, host.page_size)))
                       : *found[0];
}

void GeneratedCode::enlist(PrivateUnit& unit, uint64_t address) {
  Page& page = page_at(address);
  if (page.units.empty() || page.units.back() != &unit) page.units.push_back(&unit);
  page.span = page.span.joined(unit.guest.intersection(page.range()));
  page.has_had_gates = page.has_had_gates || unit.gated();
}

void GeneratedCode::kill(PrivateUnit& unit) {
  for (Page* page : pages_in(unit.guest))
    page->units.erase_if([&](const PrivateUnit* other) { return other == &unit; });
  arena_.kill(unit);
  count(statistics.invalidations);
}

void GeneratedCode::start_checking(Page& page) {
  page.checked_until = milliseconds() + kCheckedMs;
  next_expiry_ = std::min(next_expiry_, page.checked_until);
}

void GeneratedCode::expire_checks() {
  const uint64_t now = next_expiry_ == UINT64_MAX ? 0 : milliseconds();
  if (now < next_expiry_) return;
  next_expiry_ = UINT64_MAX;
  for (Page* page : pages_) {
    if (page->checked_until > now) {
      next_expiry_ = std::min(next_expiry_, page->checked_until);
    } else if (std::exchange(page->checked_until, 0) != 0) {
      for_each_unit(*page, [&](PrivateUnit& unit) { kill(unit); });
    }
  }
}

// The part of `range` around `address` that may run, and whose changes write protection either can reveal or
// cannot.
Range GeneratedCode::executable_around(uint64_t address, Range range, bool protectable) const {
  const memory::Region* own = space_.regions.find(address);
  if (own == nullptr || !own->allows(PROT_EXEC)) return {address, address};
  if (range.end > own->range.end) range.end = space_.regions.reach({address, range.end}, PROT_EXEC);
  if (range.begin < own->range.begin && space_.regions.reach({range.begin, address}, PROT_EXEC) != address) {
    range.begin = std::max(range.begin, align_down(address, kGuestPageSize));
  }
  if (!protectable) return range;
  const auto exclude = [&](Range other) {
    if (other.end <= address) {
      range.begin = std::max(range.begin, other.end);
    } else {
      range.end = std::min(range.end, std::max(other.begin, address));
    }
  };
  const auto exclude_if_exposed = [&](const memory::Region& region) {
    const bool exposed = region.shared && !aliases_.is_ours_alone(region.range.intersection(range));
    if (exposed || region.role == memory::Role::kStack) exclude(region.range);
  };
  if (own->range.contains(range)) {
    exclude_if_exposed(*own);
  } else {
    for (const memory::Region& region : space_.regions.overlapping(range)) exclude_if_exposed(region);
  }
  if (next_expiry_ == UINT64_MAX) return range;
  for (const Page* page : pages_in(range)) {
    if (page->checked_until != 0) exclude(page->range());
  }
  return range;
}

// Calls visit(address, protection) for each writable host page that shows this one's bytes.
template <typename Visit>
void GeneratedCode::for_each_writable_view(const Page& page, Visit visit) const {
  const auto visit_if_writable = [&](Range view) {
    const int protection = space_.page_protection(view.begin);
    if ((protection & PROT_WRITE) != 0) visit(view.begin, protection & ~PROT_EXEC);
  };
  visit_if_writable(page.range());
  aliases_.for_each_alias(page.range(), visit_if_writable);
}

void GeneratedCode::unprotect(Page& page) {
  if (!std::exchange(page.write_protected, false)) return;
  for_each_writable_view(
      page, [](uint64_t address, int protection) { sys(SYS_mprotect, address, host.page_size, protection); });
  // Only now, since a system call that finds no protected page does not wait for the lock.
  if (--protected_pages == 0) set_watch(kProtectedPages, false);
}

bool GeneratedCode::protect(Page& page) {
  if (page.write_protected) return true;
  bool protected_all = true;
  for_each_writable_view(page, [&](uint64_t address, int /*protection*/) {
    if (!std::exchange(page.write_protected, true) && protected_pages++ == 0) set_watch(kProtectedPages, true);
    const Range view = {address, address + host.page_size};
    protected_all = protected_all && kept_writable_.is_free(view) &&
                    !thread_hooks.kernel_may_write(readers_, space_, view) &&
                    !failed(sys(SYS_mprotect, address, host.page_size, PROT_READ));
  });
  if (protected_all) return true;
  start_checking(page);
  unprotect(page);
  return false;
}

// Calls visit for each page in `range`, and for each that shows the same bytes.
template <typename Visit>
void GeneratedCode::for_each_page_showing(Range range, Visit visit) const {
  const auto visit_all = [&](Range some) {
    for (Page* page : pages_in(some)) visit(*page);
  };
  visit_all(range);
  aliases_.for_each_alias(range.widened(host.page_size), visit_all);
}

void GeneratedCode::suspend_units(const Page& page) {
  for_each_unit(page, [&](PrivateUnit& unit) {
    if (unit.is_generated() && !unit.gated()) arena_.suspend(unit);
  });
}

// The units are stopped first, so that none runs once a write can go unseen.
void GeneratedCode::open(Page& page) {
  if (std::exchange(page.open, true)) return;
  if (arena_.is_frozen()) {
    opened_frozen_ = opened_frozen_.joined(page.range());
  } else {
    suspend_units(page);
  }
  if (!page.units.empty()) readers_.synchronise();
  unprotect(page);
}

void GeneratedCode::open_all_showing(Range range, Writer writer) {
  size_t units = 0;
  bool any = false;
  for_each_page_showing(range, [&](const Page& page) {
    any = any || !page.open;
    units += page.open ? 0 : page.units.size();
  });
  if (!any) return;
  // Another thread in the guest would most likely thaw the arena at once.
  if (writer != Writer::kAnyone && readers_.count_in_guest() == (writer == Writer::kImage ? 1 : 0))
    arena_.freeze(units);
  for_each_page_showing(range, [&](Page& page) { open(page); });
}

void GeneratedCode::kill_changed_units(Page& page) {
  if (page.is_as_shadowed(page.shadowed)) return;
  for_each_unit(page, [&](PrivateUnit& unit) {
    const auto is_same = [&](Range some) { return page.is_as_shadowed(some.intersection(page.range())); };
    if (unit.gated() || std::ranges::all_of(unit.dependencies.ranges(), is_same)) return;
    if (fallen_.size() == kRememberedFallen) fallen_.erase(fallen_.begin());
    if (unit.scope == Scope::kFunctions) fallen_.push_back({unit.guest, unit.origin});
    kill(unit);
  });
  page.cast_shadow(std::exchange(page.shadowed, {}));
}

// It is protected first, or another thread might write just after the comparison.
bool GeneratedCode::close(Page& page) {
  if (!page.open) return true;
  if (page.checked_until != 0 || !protect(page)) return false;
  page.open = false;
  kill_changed_units(page);
  return true;
}

bool GeneratedCode::thaw() {
  if (!arena_.is_frozen()) return false;
  for (Page* page : pages_in(std::exchange(opened_frozen_, {}))) {
    if (page->open && !(may_run(page->shadowed, true) && close(*page))) suspend_units(*page);
  }
  arena_.thaw();
  return true;
}

bool GeneratedCode::may_run(Range range, bool protectable) const {
  return !range.empty() && executable_around(range.begin, range, protectable) == range;
}

bool GeneratedCode::passes_gate(const PrivateUnit& unit) const {
  return may_run(unit.guest, false) &&
         std::memcmp(unit.source, to_pointer(unit.guest.begin), unit.guest.size()) == 0;
}

// For a unit with no gate: closes its pages, which may kill it.
bool GeneratedCode::arm(const PrivateUnit& unit) {
  return may_run(unit.guest, true) &&
         std::ranges::all_of(pages_in(unit.guest), [&](Page* page) { return close(*page); }) &&
         unit.state != State::kDead;
}

void GeneratedCode::count_fault(Page& page) {
  const uint64_t now = milliseconds();
  if (now - page.first_fault > kFaultPeriodMs) {
    page.first_fault = now;
    page.faults = 0;
  }
  if (++page.faults == kTooManyFaults) start_checking(page);
}

uint64_t GeneratedCode::find(uint64_t guest_address, Scope scope, abi::Mode mode) {
  thaw();
  const std::span<Page*> found_page = pages_in({guest_address, guest_address + 1});
  if (found_page.empty() || !found_page[0]->span.contains(guest_address)) return 0;
  const Page& page = *found_page[0];
  // Closing the page may take any number of units from it.
  for (size_t i = page.units.size(); i != 0; i = std::min(i - 1, page.units.size())) {
    PrivateUnit& unit = *page.units[i - 1];
    if (!unit.guest.contains(guest_address) || unit.mode != mode) continue;
    const uint64_t found = unit.find(guest_address);
    if (found == 0 || (unit.scope != scope && unit.scope != choose_window(guest_address, scope).scope))
      continue;
    if (unit.gated() && !passes_gate(unit)) {
      kill(unit);
    } else if (revalidate(unit)) {
      return found;
    }
  }
  return 0;
}

uint64_t GeneratedCode::take_fallen_origin(uint64_t guest_address) {
  for (size_t i = fallen_.size(); i-- != 0;) {
    const Fallen fallen = fallen_[i];
    if (!fallen.guest.contains(guest_address)) continue;
    fallen_.erase(&fallen_[i]);
    return fallen.origin;
  }
  return 0;
}

Window GeneratedCode::choose_window(uint64_t guest_address, Scope scope) const {
  if (guest_address >= kGuestAddressLimit) return {{}, scope};
  if (is_optimised(scope)) {
    const Range wide = {guest_address - std::min(guest_address, kWindowBefore), guest_address + kWindowAfter};
    const Range range = executable_around(guest_address, wide, true);
    // The first instruction must be whole, if it is whole in memory.
    const Range first = {guest_address, guest_address + kLongestInstruction};
    if (range.end >= first.end ||
        (range.end > guest_address && range.end >= space_.regions.reach(first, PROT_EXEC)))
      return {range, scope};
    scope = Scope::kPreciseBlock;
  }
  const uint64_t size = scope == Scope::kInstruction ? kLongestInstruction : kBlockWindow;
  return {executable_around(guest_address, {guest_address, guest_address + size}, false), scope};
}

void GeneratedCode::discard_if_wasteful() {
  if (arena_.is_wasteful()) discard({0, kGuestAddressLimit});
}

void GeneratedCode::add_unit(std::span<const uint8_t> bytes, uint64_t guest_address, const Window& window,
                             const uint8_t* source, RangeSet dependencies) {
  thaw();
  expire_checks();
  const auto source_of = [&](uint64_t address) { return source + (address - window.range.begin); };
  const uint64_t guest_base = abi::UnitView(bytes.data()).header().guest_base;
  const auto gate = is_optimised(window.scope) ? std::nullopt : std::optional(guest_address);
  PrivateUnit& unit = store(bytes, window.scope, source_of(guest_base), gate);
  unit.mode = window.mode;
  unit.origin = guest_address;
  unit.dependencies = dependencies;
  const Range covered = unit.guest.widened(host.page_size);
  for (uint64_t page = covered.begin; page < covered.end; page += host.page_size) page_at(page);
  const auto is_same = [&](Range some) {
    const uint8_t* now = to_pointer<uint8_t>(some.begin);
    return source_of(some.begin) == now || std::memcmp(source_of(some.begin), now, some.size()) == 0;
  };
  count(statistics.generated_units);
  if (gate ? !passes_gate(unit) : !(arm(unit) && std::ranges::all_of(dependencies.ranges(), is_same)))
    return kill(unit);
  for (Page* page : pages_in(unit.guest)) {
    enlist(unit, page->address);
    if (gate) continue;
    page->cast_shadow(unit.guest);
    // Writes that bring new code would cost a translation in a checked page too.
    page->faults = 0;
  }
}

void GeneratedCode::add_module_unit(std::span<const uint8_t> bytes, Scope scope, abi::Mode mode) {
  thaw();
  PrivateUnit& unit = store(bytes, scope, nullptr, std::nullopt);
  unit.mode = mode;
  for (const abi::Entry& entry : unit.view().entries()) enlist(unit, unit.guest.begin + entry.guest_offset);
}

bool GeneratedCode::revalidate(PrivateUnit& unit) {
  thaw();
  if (unit.state == State::kSuspended) {
    if (arm(unit)) {
      arena_.revive(unit);
    } else if (unit.state != State::kDead) {
      kill(unit);
    }
  }
  return unit.state == State::kLive;
}

bool GeneratedCode::allow_writes(Range range, Writer writer) {
  range.end = std::min(range.end, kGuestAddressLimit);
  bool any = false;
  for_each_page_showing(range, [&](Page& page) {
    if (page.write_protected) count_fault(page);
    any = any || page.write_protected;
  });
  if (any) open_all_showing(range, writer);
  return any;
}

void GeneratedCode::keep_writable(Range range) {
  kept_writable_.assign({range.widened(kGuestPageSize)});
  allow_writes(range);
}

void GeneratedCode::allow_protection(Range range) {
  if (!kept_writable_.is_free(range)) kept_writable_.erase(range);
}

void GeneratedCode::suspend(Range range) {
  for (const Page* page : pages_in(range)) {
    if (!page->has_had_gates) continue;
    // A gate would not notice that the bytes may no longer run.
    for_each_unit(*page, [&](PrivateUnit& unit) {
      if (unit.gated() && unit.guest.overlaps(range)) kill(unit);
    });
  }
  open_all_showing(range, Writer::kSystemCall);
}

void GeneratedCode::discard(Range range) {
  const std::span<Page*> some = pages_in(range);
  for (const Page* page : some) {
    for_each_unit(*page, [&](PrivateUnit& unit) {
      if (unit.guest.overlaps(range)) kill(unit);
    });
  }
  Page** kept = some.data();
  for (Page* page : some) {
    open(*page);
    if (page->units.empty()) {
      TRANSOM_ASSERT(!page->write_protected);
      page->units.reset();
      release(page->shadow, host.page_size);
      destroy(page);
    } else {
      *kept++ = page;
    }
  }
  if (!some.empty()) pages_.erase(kept, some.data() + some.size());
}

}  // namespace transom::code
