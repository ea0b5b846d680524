// The stores that one daemon writes, and the space that they may take. Safe to call from many threads.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/cache/store.h"

namespace transom::cache {

class Cache {
 public:
  struct Options {
    std::string root;
    bool system = false;
    uint64_t size_limit = UINT64_MAX;
    uint64_t user_size_limit = UINT64_MAX;  // for each user's store in a system cache
    // Whether this daemon is still the cache's one writer.
    std::function<bool()> is_writer = [] { return true; };
  };

  explicit Cache(Options options) : options_(std::move(options)) {}

  [[nodiscard]] bool is_system() const { return options_.system; }
  // In a private cache these are all the same store.
  [[nodiscard]] Store public_store() const;
  [[nodiscard]] Store store_of(uid_t user) const;
  [[nodiscard]] std::vector<Store> stores_for(uid_t user) const;
  [[nodiscard]] std::vector<Store> all_stores() const;

  // Call it before every write. Evicts until `bytes` more fit in `store`, and throws if they cannot.
  void reserve(const Store& store, uint64_t bytes);

 private:
  Options options_;
  std::mutex mutex_;
  // Upper bounds since the last scan, which is repeated only when one of them reaches its limit.
  std::optional<uint64_t> used_;
  std::map<uid_t, std::optional<uint64_t>> used_by_;
};

}  // namespace transom::cache
