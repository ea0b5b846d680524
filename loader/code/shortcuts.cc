// Adapters and links, which spare a busy transfer its detour.
#include "loader/abi/registers.h"
#include "loader/base/statistics.h"
#include "loader/code/code.h"
#include "loader/code/mapped_image.h"
#include "loader/code/readers.h"

namespace transom::code {
namespace {

constexpr uint64_t kInner = abi::Entry::kInner;
constexpr uint64_t kKind = abi::Entry::kKind;

// 0 if there is no room.
uint64_t adapter_for(uint64_t entry) {
  const uint64_t address = entry & ~kKind;
  MappedImage* image = image_at(address);
  if (image != nullptr && image->retired) return 0;
  Thunks* thunks = image != nullptr ? image->open_thunks() : private_thunks(address);
  if (thunks == nullptr) return 0;
  return thunks->lead_in(address == entry ? abi::kPopReturnPair : abi::kPushReturnPair, address);
}

// Null if the code there is out of date.
Links* links_into(uint64_t address) {
  if (MappedImage* image = image_at(address)) return image->retired ? nullptr : &image->links;
  PrivateUnit* unit = private_unit_at(address);
  return unit != nullptr && unit->state != PrivateUnit::State::kDead ? &unit->links : nullptr;
}

}  // namespace

uint64_t adapt_entry(uint64_t entry) {
  const uint64_t adapter = adapter_for(entry);
  if (adapter == 0) return entry;
  count(statistics.shortcuts);
  asm volatile("isb" ::: "memory");
  return adapter | (~entry & kInner);
}

void link_veneer(uint64_t veneer, uint64_t entry) {
  Links* links = links_into(entry & ~kKind);
  if (links == nullptr || private_unit_at(veneer) == nullptr || instruction_at(veneer) != kNop ||
      !is_within_reach(veneer, entry))
    return;
  const uint64_t destination = (entry & kInner) == 0 ? entry : adapter_for(entry);
  if (destination == 0 || !is_within_reach(veneer, destination)) return;
  // Other threads will get there without passing through the loader.
  synchronise_threads();
  links->add(veneer, destination);
  count(statistics.shortcuts);
}

}  // namespace transom::code
