// A thread's lookup tables: see loader/abi/registers.h. One address is other code in each mode, so each mode
// has a table of its own. The first mode that a thread runs in takes the first, and most never touch the
// others.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "loader/runtime/stub_layout.h"
#include "loader/runtime/thread.h"

namespace transom::runtime {

// The second way of a table follows it, and the miss stubs probe that with a hash of their own. `host` has
// abi::Entry::kKind.
inline constexpr uint64_t kSecondWaySize = sizeof(abi::LookupSlot) << SECOND_WAY_BITS;

inline abi::LookupSlot& second_way_slot(const Thread& thread, uint64_t guest_address) {
  const uint64_t index = (guest_address ^ guest_address >> SECOND_WAY_BITS) % (1 << SECOND_WAY_BITS);
  return to_pointer<abi::LookupSlot>(thread.second_way)[index];
}

class LookupTables {
 public:
  static constexpr uint64_t kSpacing = 2 * abi::kLookupTableSize;
  static constexpr uint64_t kSize = ((abi::kModeCount - 1) * kSpacing) + abi::kLookupTableSize + kSecondWaySize;

  // `address` is that of kSize bytes of zeros, aligned as a table.
  void start(Thread& thread, uint64_t address) {
    thread.second_way = thread.lookup_slot = current_ = first_ = address;
  }
  // For a thread that runs while the lender waits.
  void borrow(Thread& thread, const Thread& lender, const LookupTables& lent);

  [[nodiscard]] bool suit(const Thread& thread) const { return mode_ == thread.state.segments.mode; }
  // Turns to the table of the thread's mode.
  void follow_mode(Thread& thread);

  // Empties the current one. The others are emptied when their turn comes, if the thread's epoch has moved on.
  void clear(Thread& thread);
  void put_in_second_way(Thread& thread, const abi::LookupSlot& slot);

 private:
  // How a table was left.
  struct Idle {
    uint64_t second_way = 0;  // 0 if it has not been used
    uint64_t epoch = 0;
  };

  uint64_t first_ = 0;
  uint64_t current_ = 0;
  uint32_t second_way_wanted_ = 0;
  std::optional<abi::Mode> mode_;
  abi::Mode first_mode_ = abi::Mode::k64;
  std::array<Idle, abi::kModeCount> idle_ = {};
};

}  // namespace transom::runtime
