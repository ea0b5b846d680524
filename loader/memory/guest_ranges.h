// What the memory system calls have in common.
#pragma once

#include <optional>

#include "loader/base/bits.h"
#include "loader/code/process_memory.h"

namespace transom::memory {

// In whole pages; nothing if it does not lie in the guest's part of the address space.
inline std::optional<Range> guest_range(uint64_t address, uint64_t size) {
  if (size > address_limit || address > address_limit - align_up(size, kGuestPageSize)) return std::nullopt;
  return Range{address, address + align_up(size, kGuestPageSize)};
}

// Call before mapping over `range`. It drops the lock while other threads leave an image that
// is in the way, and is false if they do not.
bool clear_for_guest(code::LockedMemory& memory, Range range);

}  // namespace transom::memory
