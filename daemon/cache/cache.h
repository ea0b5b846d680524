// The stores that one daemon writes, and the space that they may take. Safe to call from many threads.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/cache/store.h"
#include "daemon/posix/descriptor.h"

namespace transom::cache {

class Cache {
 public:
  struct Options {
    std::string root;  // empty for a cache in memory
    bool system = false;
    uint64_t size_limit = UINT64_MAX;
    uint64_t user_size_limit = UINT64_MAX;  // for each user's store in a system cache
    // Whether this daemon is still the cache's one writer.
    std::function<bool()> is_writer = [] { return true; };
    uint64_t container_size_limit = UINT64_MAX;
    // The same folder as `root`, through a read-only mount.
    std::string read_only_view = {};
  };

  using Secret = std::array<uint8_t, 32>;

  explicit Cache(Options options);

  [[nodiscard]] bool is_system() const { return options_.system; }
  // In a private cache these are all the same store.
  [[nodiscard]] Store public_store() const;
  [[nodiscard]] Store store_of(Party party) const;
  [[nodiscard]] std::vector<Store> stores_for(Party user) const;
  [[nodiscard]] std::vector<Store> all_stores() const;

  // Where a container that has this module's bytes finds its images: in its own store, in that of the container
  // that shared the module, or in the public one.
  [[nodiscard]] std::optional<Store> store_for_container(Party party, const abi::ModuleId& module) const;
  void share_among_containers(const Store& store, const abi::ModuleId& module) const;
  // It outlasts the daemon, unless the cache is in memory.
  [[nodiscard]] Secret container_secret() const;

  // A descriptor of the image at `path` through which no client can write it, not even a container's root.
  [[nodiscard]] posix::Descriptor open_for_client(const std::string& path) const;
  // The same, for an image that a loader with access to the memo would use. Empty if there is none.
  [[nodiscard]] posix::Descriptor open_checked_image(const Store& store, const abi::ModuleId& module,
                                                     abi::Variant variant) const;

  void remove_litter() const;
  // Call it before every write. Evicts until `bytes` more fit in `store`, and throws if they cannot.
  void reserve(const Store& store, uint64_t bytes);
  // How many modules reserve() has removed.
  [[nodiscard]] uint64_t evictions() const { return evictions_; }

 private:
  bool make_room(std::optional<uint64_t>& used, uint64_t bytes, uint64_t limit, const std::string& setting,
                 const std::function<std::vector<Store>()>& stores);
  [[nodiscard]] std::string in_view(const std::string& path) const;

  Options options_;
  std::atomic<uint64_t> evictions_ = 0;
  std::mutex mutex_;
  // Upper bounds since the last scan, which is repeated only when one of them reaches its limit.
  std::optional<uint64_t> used_;
  std::map<Party, std::optional<uint64_t>> used_by_;
};

}  // namespace transom::cache
