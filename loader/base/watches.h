// Reasons for which every system call of the process takes the slow path. Most processes have none for long,
// and pay for one test of one word.
#pragma once

#include <atomic>
#include <cstdint>

namespace transom {

enum Watch : uint32_t {
  kProtectedPages = 1 << 0,    // code/generated.h
  kMemoryFiles = 1 << 1,       // code/aliases.h
  kGrowingStacks = 1 << 2,     // memory/program_areas.h
  kLibraryMapping = 1 << 3,    // memory/library.h
  kOwnMemory = 1 << 4,         // linux/procfs.h
  kSeals = 1 << 5,             // linux/seals.h
  kRings = 1 << 6,             // linux/uring/rings.h
  kDeferredSignals = 1 << 7,   // linux/deferred_signals.h
  kRefusal = 1 << 8,           // linux/unsupported.h
  kRootfs = 1 << 9,            // linux/arguments.h
  kUnreportedSites = 1 << 10,  // runtime/misaligned_sites.h
};

inline constinit std::atomic<uint32_t> watches = 0;

inline bool is_watching(Watch watch) { return (watches.load(std::memory_order_relaxed) & watch) != 0; }

inline void set_watch(Watch watch, bool on) { on ? watches |= watch : watches &= ~watch; }

}  // namespace transom
