// What a cache holds on disk, and eviction. It counts and removes only files that have the cache's own names.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "daemon/cache/store.h"

namespace transom::cache {

inline constexpr uint64_t kBlockSize = 4096;

// What a file of this size is counted as: every file and link takes whole blocks.
constexpr uint64_t footprint(uint64_t size) { return (size + kBlockSize - 1) & -kBlockSize; }

// All that one store has of one module, which is evicted together. Another build's images stand by themselves.
struct Holding {
  struct Image {
    abi::Variant variant;
    uint64_t size;
  };

  Store store;
  abi::ModuleId module = {};
  bool other_build = false;
  std::vector<Image> images;  // this build's
  std::vector<std::string> paths;
  uint64_t bytes = 0;
  int64_t last_use = 0;  // nanoseconds
};

// Links to the stores of modules that every container may share, and beside them the secret of their tickets.
std::string shared_index(const std::string& root);

// The stores under `root` that the caller may read.
std::vector<Store> list_stores(const std::string& root, bool system);
std::vector<Holding> list_holdings(const std::vector<Store>& stores);
uint64_t total_bytes(const std::vector<Holding>& holdings);

// Removes the least recently used until at most `limit` bytes remain, and says how many do. It counts the
// holdings that go in `removed`.
uint64_t evict(std::vector<Holding> holdings, uint64_t limit, std::atomic<uint64_t>* removed = nullptr);
// Removes abandoned drafts, the memos of earlier boots, links to nothing, and a container's empty store.
void remove_litter(const Store& store);
// Removes the index's links to modules that have been evicted.
void remove_stale_shares(const std::string& root);

}  // namespace transom::cache
