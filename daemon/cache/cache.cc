#include "daemon/cache/cache.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include "daemon/cache/image_file.h"
#include "daemon/cache/inventory.h"
#include "daemon/posix/files.h"

namespace transom::cache {
namespace {

// A container's launch is a use of the image, but through a read-only mount it leaves no access time.
constexpr time_t kUseGranularity = 60;

}  // namespace

Cache::Cache(Options options) : options_(std::move(options)) {
  const std::string& view = options_.read_only_view;
  if (view.empty()) return;
  const posix::Descriptor folder = posix::open_file(view, O_PATH);
  struct statvfs mount = {};
  posix::check(fstatvfs(folder.get(), &mount), view);
  if ((mount.f_flag & ST_RDONLY) == 0 ||
      !posix::same_file(posix::status_of(folder), posix::status_of(posix::open_file(options_.root, O_PATH)))) {
    throw std::runtime_error(view + " is not a read-only mount of " + options_.root);
  }
}

Store Cache::public_store() const {
  return is_system() ? Store{options_.root + "/public", Store::Readers::kEveryone} : Store{options_.root};
}

Store Cache::store_of(Party party) const {
  if (!is_system()) return public_store();
  if (is_container(party))
    return {options_.root + "/containers/" + std::to_string(party), Store::Readers::kNobody, party};
  return {options_.root + "/users/" + std::to_string(party), Store::Readers::kOneUser, party};
}

std::vector<Store> Cache::stores_for(Party user) const {
  if (!is_system()) return {public_store()};
  return {public_store(), store_of(user)};
}

std::vector<Store> Cache::all_stores() const {
  return options_.root.empty() ? std::vector<Store>() : list_stores(options_.root, options_.system);
}

std::optional<Store> Cache::store_for_container(Party party, const abi::ModuleId& module) const {
  const auto holds = [&](const Store& store) { return posix::exists(store.source_path(module)); };
  if (Store own = store_of(party); own.is_in_memory() || holds(own)) return own;
  const std::string target = posix::read_link(shared_index(options_.root) + "/" + name_of(module));
  if (!target.empty()) {
    Party sharer = 0;
    std::from_chars(target.data() + target.find('/') + 1, target.data() + target.size(), sharer);
    if (Store store = store_of(container_party(sharer)); holds(store)) return store;
  }
  return holds(public_store()) ? std::optional(public_store()) : std::nullopt;
}

void Cache::share_among_containers(const Store& store, const abi::ModuleId& module) const {
  const std::string link = shared_index(options_.root) + "/" + name_of(module);
  if (!is_system() || posix::exists(link)) return;
  posix::make_directories(shared_index(options_.root), 0700);
  unlink(link.c_str());
  const std::string target = "../" + std::to_string(store.party) + "/sources/" + name_of(module);
  posix::check(symlink(target.c_str(), link.c_str()), link);
}

Cache::Secret Cache::container_secret() const {
  Secret secret;
  const std::string path = shared_index(options_.root) + "/secret";
  if (is_system() && posix::exists(path)) {
    const posix::Buffer kept = posix::read_file(path);
    if (kept.bytes().size() == secret.size()) {
      std::ranges::copy(kept.bytes(), secret.begin());
      return secret;
    }
  }
  posix::check(getrandom(secret.data(), secret.size(), 0), "getrandom");
  if (!is_system()) return secret;
  posix::make_directories(shared_index(options_.root), 0700);
  posix::Draft draft(path);
  posix::write_all(draft.file(), secret);
  draft.publish();
  return secret;
}

std::string Cache::in_view(const std::string& path) const {
  if (options_.read_only_view.empty()) return path;
  return options_.read_only_view + path.substr(options_.root.size());
}

// /proc/self/fd opens a file anew, for writing too if its mount and its mode let the caller.
posix::Descriptor Cache::open_for_client(const std::string& path) const {
  if (!options_.read_only_view.empty()) return posix::open_file(in_view(path), O_RDONLY);
  return is_system() ? sealed_copy(path) : posix::open_file(path, O_RDONLY);
}

posix::Descriptor Cache::open_checked_image(const Store& store, const abi::ModuleId& module,
                                            abi::Variant variant) const {
  if (store.is_in_memory() || (is_system() && options_.read_only_view.empty())) return {};
  const std::string link = store.memo_path(module, variant);
  posix::Descriptor image(open(in_view(link).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!image) return {};
  const struct stat status = posix::status_of(image);
  if (!is_sealed(status)) return {};
  if (status.st_atime < time(nullptr) - kUseGranularity) {
    const std::array<timespec, 2> times = {{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
    utimensat(AT_FDCWD, link.c_str(), times.data(), 0);
  }
  return image;
}

void Cache::remove_litter() const {
  for (const Store& store : all_stores()) cache::remove_litter(store);
  if (is_system()) remove_stale_shares(options_.root);
}

// Says whether it evicted.
bool Cache::make_room(std::optional<uint64_t>& used, uint64_t bytes, uint64_t limit, const std::string& setting,
                      const std::function<std::vector<Store>()>& stores) {
  if (bytes > limit / 2) {
    throw std::runtime_error(std::to_string(bytes) + " bytes at once is more than half of " + setting);
  }
  const bool is_full = used && *used + bytes > limit;
  if (!used || is_full) {
    std::vector<Holding> holdings = list_holdings(stores());
    // Leaving a tenth free keeps scans rare.
    const uint64_t target = limit - (limit / 10) - bytes;
    used = evict(std::move(holdings), used ? target : limit - bytes, &evictions_);
  }
  *used += bytes;
  return is_full;
}

void Cache::reserve(const Store& store, uint64_t bytes) {
  if (store.is_in_memory()) return;
  if (!options_.is_writer()) throw std::runtime_error(options_.root + " was removed");
  const std::scoped_lock lock(mutex_);
  const auto alone = [&] { return std::vector{store}; };
  if (store.readers == Store::Readers::kOneUser) {
    make_room(used_by_[store.party], bytes, options_.user_size_limit, "user_cache_size", alone);
  } else if (store.readers == Store::Readers::kNobody) {
    make_room(used_by_[store.party], bytes, options_.container_size_limit, "container_cache_size", alone);
  }
  if (make_room(used_, bytes, options_.size_limit, "cache_size", [&] { return all_stores(); })) {
    // Containers come and go without end.
    used_by_.clear();
    remove_litter();
  }
}

}  // namespace transom::cache
