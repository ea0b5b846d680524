// wait, stop and gc.
#include <cstdio>

#include "daemon/cache/history.h"
#include "daemon/cache/image_file.h"
#include "daemon/cache/inventory.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/common.h"
#include "daemon/service/client.h"
#include "daemon/service/settings.h"

namespace transom::ctl {
namespace {

// A daemon that was stopped or killed leaves its queue to the next one.
bool has_uncompiled_images(const service::Place& place) {
  const std::vector<cache::Store> stores = cache::list_stores(place.root, place.system);
  for (const cache::Holding& holding : cache::list_holdings(stores)) {
    for (const cache::Holding::Image& image : holding.images) {
      if (cache::is_only_a_log(holding.store.image_path(holding.module, image.variant))) return true;
    }
  }
  return !cache::list_outdated_images(stores).empty();
}

// Version 0.1.0 unpacked an archive in import-XXXXXX, which stayed if it was interrupted.
void remove_unpacked_archives(const cache::Store& store) {
  for (const std::string& name : posix::list_directory(store.directory)) {
    const cache::Store unpacked = {store.directory + "/" + name};
    if (!name.starts_with("import-") || name.size() != std::size("import-XXXXXX") - 1 ||
        !posix::read_link(unpacked.directory).empty())
      continue;
    cache::evict(cache::list_holdings({unpacked}), 0);
    for (const std::string& folder : posix::list_directory(unpacked.directory))
      rmdir((unpacked.directory + "/" + folder).c_str());
    rmdir(unpacked.directory.c_str());
  }
}

}  // namespace

int wait() {
  const service::Place place = service::Place::from_environment();
  auto client = service::Client::connect(place);
  if (!client && !has_uncompiled_images(place)) return 0;
  if (!client) client = service::Client::connect_or_start(place, daemon_program());
  const auto failures = [&] {
    return service::Report::in(client->call({.op = abi::Op::kStatus})).counters.failures;
  };
  const uint64_t before = failures();
  const service::Response response = client->call({.op = abi::Op::kWait});
  if (response.failed()) throw std::runtime_error(response.text());
  if (const uint64_t failed = failures() - before; failed != 0) {
    throw std::runtime_error(std::to_string(failed) + " of the daemon's tasks failed; the causes are in " +
                             (place.system ? "`journalctl -u transomd`" : place.daemon_directory() + "/log"));
  }
  return 0;
}

int stop() {
  auto client = service::Client::connect(service::Place::from_environment());
  if (!client) return 0;
  try {
    throw std::runtime_error(client->call({.op = abi::Op::kStop}).text());
  } catch (const service::Disconnected&) {
    return 0;
  }
}

int collect(const std::string& size) {
  const service::Place place = service::Place::from_environment();
  const cache::Cache::Options options = cache_options(place);
  const uint64_t limit = size.empty() ? options.size_limit : service::parse_size(size);
  if (!become_owner(place)) throw std::runtime_error("only root or its owner may trim " + place.root);

  const std::vector<cache::Store> stores = cache::list_stores(place.root, place.system);
  const uint64_t before = cache::total_bytes(cache::list_holdings(stores));
  for (const cache::Store& store : stores) {
    remove_unpacked_archives(store);
    std::vector<cache::Holding> stale = cache::list_holdings({store});
    std::erase_if(stale, [](const cache::Holding& holding) { return !holding.other_build; });
    cache::evict(std::move(stale), 0);
    if (store.readers == cache::Store::Readers::kOneUser) {
      cache::evict(cache::list_holdings({store}), options.user_size_limit);
    } else if (store.readers == cache::Store::Readers::kNobody) {
      cache::evict(cache::list_holdings({store}), options.container_size_limit);
    }
  }
  cache::evict(cache::list_holdings(stores), limit);
  cache::Cache(options).remove_litter();
  const uint64_t after = cache::total_bytes(cache::list_holdings(stores));
  std::printf("Freed %s; the cache now takes %s.\n", describe_size(before - std::min(before, after)).c_str(),
              describe_size(after).c_str());
  return 0;
}

}  // namespace transom::ctl
