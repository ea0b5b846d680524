// What --stats prints.
#pragma once

#include <atomic>
#include <cstdint>

namespace transom {

using Counter = std::atomic<uint64_t>;

struct Statistics {
  Counter modules;
  Counter memo_hits;
  Counter daemon_calls;
  Counter side_threads;
  Counter lookup_misses;
  Counter translations;
  Counter generated_units;
  Counter invalidations;
  Counter shortcuts;
  Counter variant_switches;
  Counter misaligned_accesses;
};

inline constinit Statistics statistics = {};

// Racing threads may lose a count, which is cheaper than an atomic addition.
inline void count(Counter& counter) {
  counter.store(counter.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

}  // namespace transom
