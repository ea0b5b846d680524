#include "loader/code/shortcuts.h"

#include "loader/abi/registers.h"
#include "loader/base/statistics.h"

namespace transom::code {
namespace {

constexpr uint64_t kInner = abi::Entry::kInner;
constexpr uint64_t kKind = abi::Entry::kKind;

// 0 if there is no room.
uint64_t adapter_for(ProcessMemory& memory, uint64_t entry) {
  const uint64_t address = entry & ~kKind;
  MappedImage* image = memory.images.at(address);
  if (image != nullptr && image->retired) return 0;
  Thunks* thunks = image != nullptr ? image->open_thunks() : memory.arena.thunks_near(address);
  if (thunks == nullptr) return 0;
  return thunks->lead_in(address == entry ? abi::kPopReturnPair : abi::kPushReturnPair, address);
}

// Null if the code there is out of date.
Links* links_into(ProcessMemory& memory, uint64_t address) {
  if (MappedImage* image = memory.images.at(address)) return image->retired ? nullptr : &image->links;
  PrivateUnit* unit = memory.arena.unit_at(address);
  return unit != nullptr && unit->state != PrivateUnit::State::kDead ? &unit->links : nullptr;
}

}  // namespace

uint64_t adapt_entry(ProcessMemory& memory, uint64_t entry) {
  const uint64_t adapter = adapter_for(memory, entry);
  if (adapter == 0) return entry;
  count(statistics.shortcuts);
  asm volatile("isb" ::: "memory");
  return adapter | (~entry & kInner);
}

void link_veneer(ProcessMemory& memory, uint64_t veneer, uint64_t entry) {
  Links* links = links_into(memory, entry & ~kKind);
  if (links == nullptr || memory.arena.unit_at(veneer) == nullptr || instruction_at(veneer) != kNop ||
      !is_within_reach(veneer, entry))
    return;
  const uint64_t destination = (entry & kInner) == 0 ? entry : adapter_for(memory, entry);
  if (destination == 0 || !is_within_reach(veneer, destination)) return;
  // Other threads will get there without passing through the loader.
  memory.readers.synchronise();
  links->add(memory.arena, veneer, destination);
  count(statistics.shortcuts);
}

}  // namespace transom::code
