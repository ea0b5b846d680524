#include "daemon/cache/inventory.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "daemon/cache/build.h"
#include "daemon/posix/files.h"

namespace transom::cache {
namespace {

// No draft takes this long to write.
constexpr time_t kDraftLifetime = 600;

std::vector<std::string> paths_in(const std::string& directory) {
  std::vector<std::string> paths = posix::list_directory(directory);
  for (std::string& name : paths) name.insert(0, directory + "/");
  return paths;
}

std::vector<std::string> build_directories(const Store& store) {
  std::vector<std::string> paths = paths_in(store.directory);
  std::erase_if(paths, [](const std::string& path) {
    const std::string_view name = posix::last_component(path);
    return name.size() != 16 || name.find_first_not_of(abi::kHexDigits) != std::string_view::npos;
  });
  return paths;
}

std::optional<abi::ModuleId> linked_module(const std::string& path) {
  return module_in(posix::last_component(posix::read_link(path)));
}

class StoreScan {
 public:
  explicit StoreScan(const Store& store) : store_(store) {}

  void run(std::vector<Holding>& out) {
    for (const std::string& path : paths_in(store_.sources()))
      add(path, module_in(posix::last_component(path)), false);
    for (const std::string& build : build_directories(store_)) {
      const bool other_build = build != store_.images();
      for (const std::string& path : paths_in(build))
        add(path, module_in(posix::last_component(path)), other_build);
      for (const std::string& path : paths_in(build + "/" + boot_name()))
        add(path, linked_module(path), other_build);
    }
    // An earlier build's use of a module is a reason to keep the copy from which this one will rebuild it.
    for (auto& [key, holding] : holdings_) {
      if (const auto old = holdings_.find({key.first, true}); old != holdings_.end())
        holding.last_use = std::max(holding.last_use, old->second.last_use + (key.second ? 0 : 1));
    }
    for (auto& [key, holding] : holdings_) out.push_back(std::move(holding));
  }

 private:
  void add(const std::string& path, const std::optional<abi::ModuleId>& module, bool other_build) {
    struct stat status = {};
    if (!module || lstat(path.c_str(), &status) != 0) return;
    Holding& holding = holdings_[{*module, other_build}];
    holding.store = store_;
    holding.module = *module;
    holding.other_build = other_build;
    holding.paths.push_back(path);
    holding.bytes += footprint(status.st_size);
    if (!S_ISREG(status.st_mode)) return;  // reading a link, as this scan does, is no use of it
    holding.last_use =
        std::max(holding.last_use, (status.st_atim.tv_sec * 1'000'000'000) + status.st_atim.tv_nsec);
    const auto variant = variant_in(posix::last_component(path));
    if (variant && !other_build) holding.images.push_back({*variant, static_cast<uint64_t>(status.st_size)});
  }

  const Store& store_;
  std::map<std::pair<abi::ModuleId, bool>, Holding> holdings_;
};

bool is_old(const std::string& path) {
  struct stat status = {};
  return lstat(path.c_str(), &status) == 0 && status.st_ctime < time(nullptr) - kDraftLifetime;
}

void remove_old_drafts(const std::string& directory) {
  for (const std::string& path : paths_in(directory)) {
    if (posix::last_component(path).starts_with(posix::Draft::kPrefix) && is_old(path)) unlink(path.c_str());
  }
}

}  // namespace

std::string shared_index(const std::string& root) { return root + "/containers/shared"; }

std::vector<Store> list_stores(const std::string& root, bool system) {
  if (!system) return {{root}};
  std::vector<Store> stores = {{root + "/public", Store::Readers::kEveryone}};
  std::vector<std::string> users = posix::list_directory(root + "/users");
  if (users.empty()) users.push_back(std::to_string(geteuid()));  // only the owner may list them
  const auto add = [&](const std::string& folder, const std::string& name, Store::Readers readers) {
    Store store = {folder + name, readers};
    const bool numeric = std::from_chars(name.data(), name.data() + name.size(), store.party).ec == std::errc();
    if (numeric && posix::exists(store.directory)) stores.push_back(store);
  };
  for (const std::string& name : users) add(root + "/users/", name, Store::Readers::kOneUser);
  for (const std::string& name : posix::list_directory(root + "/containers")) {
    add(root + "/containers/", name, Store::Readers::kNobody);
  }
  return stores;
}

std::vector<Holding> list_holdings(const std::vector<Store>& stores) {
  std::vector<Holding> holdings;
  for (const Store& store : stores) StoreScan(store).run(holdings);
  return holdings;
}

uint64_t total_bytes(const std::vector<Holding>& holdings) {
  uint64_t total = 0;
  for (const Holding& holding : holdings) total += holding.bytes;
  return total;
}

uint64_t evict(std::vector<Holding> holdings, uint64_t limit, std::atomic<uint64_t>* removed) {
  uint64_t total = total_bytes(holdings);
  std::ranges::sort(holdings, {}, &Holding::last_use);
  for (Holding& holding : holdings) {
    if (total <= limit) break;
    // Links first and the source last, so that nothing is left pointing at what has gone.
    std::ranges::reverse(holding.paths);
    for (const std::string& path : holding.paths) {
      if (unlink(path.c_str()) != 0 && errno != ENOENT) posix::check(-1, "cannot remove " + path);
    }
    total -= holding.bytes;
    if (removed != nullptr) ++*removed;
  }
  return total;
}

void remove_litter(const Store& store) {
  remove_old_drafts(store.sources());
  for (const std::string& build : build_directories(store)) {
    remove_old_drafts(build);
    for (const std::string& memo : paths_in(build)) {
      if (module_in(posix::last_component(memo))) continue;
      const bool current = posix::last_component(memo) == boot_name();
      for (const std::string& link : paths_in(memo)) {
        if (linked_module(link) && !(current && posix::exists(link))) unlink(link.c_str());
      }
      if (!current) rmdir(memo.c_str());
    }
  }
  // A new one may be about to get its first module.
  if (store.readers != Store::Readers::kNobody || !is_old(store.directory)) return;
  if (rmdir(store.sources().c_str()) != 0 && errno != ENOENT) return;
  for (const std::string& build : build_directories(store)) {
    rmdir((build + "/" + boot_name()).c_str());
    rmdir(build.c_str());
  }
  rmdir(store.directory.c_str());
}

void remove_stale_shares(const std::string& root) {
  for (const std::string& link : paths_in(shared_index(root))) {
    if (!posix::exists(link)) unlink(link.c_str());
  }
}

}  // namespace transom::cache
