#include "loader/runtime/lookup_tables.h"

#include <cstring>

namespace transom::runtime {

void LookupTables::borrow(Thread& thread, const Thread& lender, const LookupTables& lent) {
  *this = lent;
  thread.lookup_slot = current_;
  thread.second_way = lender.second_way;
  thread.reader.seen_epoch = lender.reader.seen_epoch.load();
}

void LookupTables::follow_mode(Thread& thread) {
  const abi::Mode mode = thread.state.segments.mode;
  const std::optional<abi::Mode> last = std::exchange(mode_, mode);
  if (!last) {
    first_mode_ = mode;
    return;
  }
  const auto index_of = [&](abi::Mode some) {
    return (static_cast<size_t>(some) + abi::kModeCount - static_cast<size_t>(first_mode_)) % abi::kModeCount;
  };
  const uint64_t epoch = thread.reader.seen_epoch;
  idle_[index_of(*last)] = {thread.second_way, epoch};
  const Idle& next = idle_[index_of(mode)];
  thread.lookup_slot = current_ = first_ + (index_of(mode) * kSpacing);
  thread.second_way = next.second_way;
  if (next.second_way == 0 || next.epoch != epoch) clear(thread);
}

void LookupTables::clear(Thread& thread) {
  std::memset(to_pointer(current_), 0, abi::kLookupTableSize);
  thread.second_way = current_;
  second_way_wanted_ = 0;
}

void LookupTables::put_in_second_way(Thread& thread, const abi::LookupSlot& slot) {
  // Short programs hardly need it, so it is left untouched until this many entries have wanted it. Till then
  // the stubs probe the first way again, whose outer entries have the same form.
  constexpr uint32_t kThreshold = 16;
  if (thread.second_way == current_) {
    if (++second_way_wanted_ < kThreshold) return;
    thread.second_way += abi::kLookupTableSize;
    std::memset(to_pointer(thread.second_way), 0, kSecondWaySize);
  }
  second_way_slot(thread, slot.guest) = slot;
}

}  // namespace transom::runtime
