#include "daemon/cache/cache.h"

#include <stdexcept>

#include "daemon/cache/inventory.h"

namespace transom::cache {
namespace {

void make_room(std::optional<uint64_t>& used, uint64_t bytes, uint64_t limit, const std::string& setting,
               const std::function<std::vector<Store>()>& stores) {
  if (bytes > limit / 2) {
    throw std::runtime_error(std::to_string(bytes) + " bytes at once is more than half of " + setting);
  }
  if (!used || *used + bytes > limit) {
    std::vector<Holding> holdings = list_holdings(stores());
    // Leaving a tenth free keeps scans rare.
    const uint64_t target = limit - (limit / 10) - bytes;
    used = evict(std::move(holdings), used ? target : limit - bytes);
  }
  *used += bytes;
}

}  // namespace

Store Cache::public_store() const {
  return is_system() ? Store{options_.root + "/public", Store::Readers::kEveryone} : Store{options_.root};
}

Store Cache::store_of(uid_t user) const {
  if (!is_system()) return public_store();
  return {options_.root + "/users/" + std::to_string(user), Store::Readers::kOneUser, user};
}

std::vector<Store> Cache::stores_for(uid_t user) const {
  if (!is_system()) return {public_store()};
  return {public_store(), store_of(user)};
}

std::vector<Store> Cache::all_stores() const { return list_stores(options_.root, options_.system); }

void Cache::reserve(const Store& store, uint64_t bytes) {
  if (!options_.is_writer()) throw std::runtime_error(options_.root + " was removed");
  const std::scoped_lock lock(mutex_);
  if (store.readers == Store::Readers::kOneUser) {
    make_room(used_by_[store.user], bytes, options_.user_size_limit, "user_cache_size",
              [&] { return std::vector{store}; });
  }
  make_room(used_, bytes, options_.size_limit, "cache_size", [&] { return all_stores(); });
}

}  // namespace transom::cache
