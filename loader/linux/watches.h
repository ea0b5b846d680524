// Reasons for which every call of the process takes dispatch.cc's slow path. Most processes never have one.
#pragma once

#include <atomic>
#include <cstdint>

namespace transom::os {

enum Watch : uint32_t {
  kOwnMemory = 1 << 0,        // procfs.h
  kSeals = 1 << 1,            // seals.h
  kRings = 1 << 2,            // uring/rings.h
  kDeferredSignals = 1 << 3,  // deferred_signals.h
  kRefusal = 1 << 4,          // unsupported.h
  kRootfs = 1 << 5,           // arguments.h
};

inline constinit std::atomic<uint32_t> watches = 0;

inline bool is_watching(Watch watch) { return (watches.load(std::memory_order_relaxed) & watch) != 0; }

}  // namespace transom::os
