#include "loader/code/process_memory.h"

#include <ctime>

#include "loader/abi/host_level.h"
#include "loader/base/host.h"
#include "loader/base/memory_model.h"
#include "loader/base/statistics.h"
#include "loader/base/syscall.h"

namespace transom::code {

Site ProcessMemory::locate(uint64_t host_address) const {
  Site site;
  uint64_t bias = 0;
  if (PrivateUnit* unit = arena.unit_at(host_address)) {
    site.unit = &unit->view().header();
    site.private_unit = unit;
    site.in_gate = unit->gate.contains(host_address);
    if (site.in_gate) site.point = GuestPoint{unit->origin};
  } else if (const MappedImage* image = images.at(host_address)) {
    if (image->range.contains(host_address))
      site.unit = image->view().unit_at(host_address - image->range.begin);
    bias = image->bias;
  }
  if (site.unit == nullptr || site.in_gate) return site;
  const uint64_t base = to_address(site.unit);
  abi::UnitView(site.unit).for_each_state_point(
      host_address - base, [&](uint32_t offset, abi::StatePoint point) {
        if (base + offset == host_address) {
          site.point = GuestPoint{bias + site.unit->guest_base + point.guest_offset, point.replay,
                                  point.direct_carry, point.midway, point.held_halves};
        }
        if (!point.midway) site.next_boundary = base + offset;
        return point.midway;
      });
  return site;
}

bool ProcessMemory::replace_instruction(uint64_t host_address, Replacement replacement) {
  if (MappedImage* image = images.at(host_address)) {
    return !image->retired && image->replace_instruction(readers, host_address, replacement);
  }
  PrivateUnit* unit = arena.unit_at(host_address);
  return unit != nullptr && arena.replace_instruction(*unit, host_address, replacement);
}

uint64_t ProcessMemory::replaced_site(uint64_t host_address) const {
  const MappedImage* image = images.at(host_address);
  return image != nullptr ? image->thunks.site_of(host_address) : arena.site_of(host_address);
}

void ProcessMemory::forget(Range range) {
  modules.lose(range, [&](Range span) { generated.discard(span); });
  generated.discard(range);
  generated.allow_protection(range);
  readers.dispose_of_unreachable();
}

void ProcessMemory::reprotect(Range range, int protection) {
  if ((protection & (PROT_EXEC | PROT_WRITE)) != PROT_EXEC) {
    modules.suspect(range, [&](Range span) { generated.discard(span); });
  }
  generated.suspend(range);
  readers.dispose_of_unreachable();
}

void ProcessMemory::welcome_back(Range range) {
  modules.review(space, range);
  generated.thaw();
  readers.dispose_of_unreachable();
}

void ProcessMemory::forget_contents(Range range) {
  // The bytes of a file that were trusted come back as they were. Those that only compared equal may not.
  for (const Module* module : modules.all()) {
    if (!module->doubts.has_compared() || !module->span.overlaps(range)) continue;
    modules.lose(range, [&](Range span) { generated.discard(span); });
    break;
  }
  generated.discard(range);
  generated.suspend(range);
}

bool ProcessMemory::revive(const Site& site, uint64_t host_address) {
  if (site.private_unit != nullptr) return !site.in_gate && generated.revalidate(*site.private_unit);
  images.at(host_address)->redirect(readers, host_address, site.point->rip);
  return false;
}

void ProcessMemory::switch_to_ordered() {
  if (variant.ordering != abi::Ordering::kSolo) return;
  variant.ordering = request_hardware_tso() ? abi::Ordering::kHardwareTso : abi::Ordering::kOrdered;
  if (variant.ordering == abi::Ordering::kOrdered)
    variant.level = abi::ordered_level(variant.level, host.hwcap);
  count(statistics.variant_switches);
  modules.drop_all_images();
  for (Templates& each : templates) each.unmap();
  generated.discard({0, kGuestAddressLimit});
  ++epoch;
  readers.dispose_of_unreachable();
}

void wait_for_disposal(LockedMemory& memory, size_t tolerated) {
  constexpr int kMostWaits = 2000;
  static constexpr timespec kMoment = {0, 500'000};
  for (int waits = 1; memory->readers.has_backlog(tolerated); ++waits) {
    if (waits == kMostWaits) memory->readers.give_up_on_oldest();
    // So that time which a thread spends waiting for a processor does not count.
    thread_hooks.pause(memory->readers);
    memory.while_unlocked([] { sys(SYS_nanosleep, &kMoment); });
    memory->readers.dispose_of_unreachable();
  }
}

void catch_up_with_ordering() {
  if (variant.ordering == abi::Ordering::kHardwareTso) request_hardware_tso();
}

}  // namespace transom::code
