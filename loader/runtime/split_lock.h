// Stands in for x86's bus lock, for an atomic access that crosses 16 bytes.
#pragma once

#include <optional>

#include "loader/base/bits.h"
#include "loader/cache/own_descriptors.h"
#include "loader/code/process_memory.h"

namespace transom::runtime {

// Keeps out this process's other threads, and in shared memory the split accesses of other guests.
class SplitLock {
 public:
  SplitLock(const code::ProcessMemory& memory, Range access);

 private:
  std::optional<cache::KeptOpen> name_;
};

}  // namespace transom::runtime
