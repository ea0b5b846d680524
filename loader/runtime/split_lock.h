// Stands in for x86's bus lock, for an atomic access that crosses 16 bytes. Hold space.mutex.
#pragma once

#include <optional>

#include "loader/base/bits.h"
#include "loader/cache/own_descriptors.h"

namespace transom::runtime {

// Keeps out this process's other threads, and in shared memory the split accesses of other guests.
class SplitLock {
 public:
  explicit SplitLock(Range access);

 private:
  std::optional<cache::KeptOpen> name_;
};

}  // namespace transom::runtime
