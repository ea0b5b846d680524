#include "daemon/service/library.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "daemon/cache/inventory.h"
#include "daemon/service/crash_count.h"
#include "daemon/service/log.h"

namespace transom::service {
namespace {

constexpr size_t kKeptModules = 128;
constexpr size_t kKeptModuleBytes = 256 << 20;
// There, letting a module go is its eviction.
constexpr size_t kKeptModulesInMemory = 4096;
constexpr size_t kKeptModuleBytesInMemory = 512 << 20;

}  // namespace

Response Library::open_file(const Incoming& incoming) {
  return {abi::Status::kImage, {}, open(incoming).image};
}

Response Library::open_module(const Incoming& incoming) {
  const abi::Request& request = incoming.request;
  return {abi::Status::kImage,
          {},
          module_in(store_with_module(incoming), request.module)->open_image(request.variant)};
}

Response Library::translate(const Incoming& incoming) {
  return translate_in(store_with_module(incoming), incoming.request);
}

Response Library::translate_in(const cache::Store& store, const abi::Request& request) {
  Response response = module_in(store, request.module)->translate(request);
  schedule_compilation(store, request.module, request.variant);
  return response;
}

posix::Descriptor Library::open_image(const cache::Store& store, const abi::ModuleId& id,
                                      abi::Variant variant) {
  // This may be a warm launch, which must not wait for the module's copy to be read.
  posix::Descriptor image = cache_.open_checked_image(store, id, variant);
  if (!image) return module_in(store, id)->open_image(variant);
  count(counters_.opens);
  count(counters_.open_hits);
  return image;
}

Response Library::report_misaligned(const Incoming& incoming) {
  return report_misaligned_in(store_with_module(incoming), incoming);
}

Response Library::report_misaligned_in(const cache::Store& store, const Incoming& incoming) {
  const abi::Request& request = incoming.request;
  const size_t size = incoming.payload.size();
  if (size <= sizeof(abi::Ticket) || size % sizeof(uint64_t) != 0)
    throw cache::Refusal("malformed list of sites");
  std::vector<uint64_t> sites((size - sizeof(abi::Ticket)) / sizeof(uint64_t));
  std::memcpy(sites.data(), &incoming.payload[sizeof(abi::Ticket)], size - sizeof(abi::Ticket));
  module_in(store, request.module)->note_misaligned(request.variant, std::move(sites));
  schedule_compilation(store, request.module, request.variant);
  return {};
}

cache::Snapshot Library::snapshot_of(const posix::Descriptor& file) {
  cache::Snapshot snapshot = cache::take_snapshot(file);
  count(counters_.hashed_bytes, snapshot.copy.bytes().size());
  return snapshot;
}

void Library::prewarm(const Incoming& incoming, const Respond& respond) {
  const auto compile = [this, respond, request = incoming.request,
                        module = open(incoming).module](const ShouldStop& should_stop) {
    try {
      const Module::Compiled result = module->compile(request.variant, true, should_stop);
      if (result == Module::Compiled::kStopped) return false;
      std::vector<uint8_t> reply(1 + sizeof(abi::ModuleId), static_cast<uint8_t>(result));
      std::ranges::copy(module->id(), reply.begin() + 1);
      respond({abi::Status::kDone, std::move(reply)});
    } catch (const std::exception& error) {
      count(counters_.failures);
      respond(Response::failure(abi::Status::kFailed, posix::printable(error.what())));
    }
    return true;
  };
  static_assert(static_cast<uint8_t>(Module::Compiled::kAlready) == kAlreadyCurrent);
  background_.submit(
      {.run = compile, .party = incoming.party, .urgent = incoming.request.address != kPrewarmWhenIdle});
}

void Library::schedule_sweep() {
  const auto sweep = [this](const ShouldStop&) {
    cache_.remove_litter();
    const std::vector<cache::Store> stores = cache_.all_stores();
    for (const cache::Store& store : stores) cache_.reserve(store, 0);
    for (const cache::Holding& holding : cache::list_holdings(stores)) {
      for (const cache::Holding::Image& image : holding.images) {
        if (!cache::is_only_a_log(holding.store.image_path(holding.module, image.variant))) continue;
        schedule_compilation(holding.store, holding.module, image.variant);
      }
    }
    return true;
  };
  schedule({.run = sweep, .name = "looking through the cache"});
}

void Library::release_modules(size_t keep_count, size_t keep_bytes) {
  const std::scoped_lock lock(mutex_);
  size_t position = 0;
  size_t bytes = 0;
  modules_.remove_if([&](const std::shared_ptr<Module>& module) {
    bytes += module->memory();
    // Only this list hands out references, under the lock, so a count of one cannot rise meanwhile.
    return (++position > keep_count || bytes > keep_bytes) && module.use_count() == 1;
  });
}

std::shared_ptr<Module> Library::module_in(const cache::Store& store, const abi::ModuleId& id) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find_if(modules_, [&](const std::shared_ptr<Module>& module) {
    return module->id() == id && module->store() == store;
  });
  if (found != modules_.end()) {
    modules_.splice(modules_.begin(), modules_, found);
    return modules_.front();
  }
  std::shared_ptr<Module> module =
      modules_.emplace_front(std::make_shared<Module>(cache_, store, id, counters_));
  lock.unlock();
  store.is_in_memory() ? release_modules(kKeptModulesInMemory, kKeptModuleBytesInMemory)
                       : release_modules(kKeptModules, kKeptModuleBytes);
  return module;
}

cache::Store Library::store_with_module(const Incoming& incoming) {
  const abi::Request& request = incoming.request;
  const cache::Store own = cache_.store_of(incoming.party);
  if (!cache_.is_system()) return own;
  // A user's own copy may be older than the public one, and be the one that the client has mapped.
  struct stat image = {};
  const bool maps_own = stat(own.image_path(request.module, request.variant).c_str(), &image) == 0 &&
                        image.st_dev == request.image_device && image.st_ino == request.image_inode;
  const cache::Store shared = cache_.public_store();
  return !maps_own && posix::exists(shared.source_path(request.module)) ? shared : own;
}

std::optional<Library::Opened> Library::open_by_memo(const Incoming& incoming) {
  const abi::FileIdentity identity = cache::identify(incoming.descriptor);
  for (const cache::Store& store : cache_.stores_for(incoming.party)) {
    const std::string link = store.memo_path(identity, incoming.request.variant);
    const auto id = cache::module_in(posix::last_component(posix::read_link(link)));
    if (!id || !posix::exists(store.source_path(*id))) continue;
    try {
      std::shared_ptr<Module> module = module_in(store, *id);
      return Opened{module, module->open_image(incoming.request.variant)};
    } catch (const UnknownModule&) {
      // The copy was damaged, and the file will replace it.
    }
  }
  return std::nullopt;
}

std::optional<Library::Opened> Library::open_known(const Incoming& incoming, const cache::Store& store,
                                                   const abi::ModuleId& id) {
  if (!store.is_in_memory() && !posix::exists(store.source_path(id))) return std::nullopt;
  try {
    return Opened{module_in(store, id), open_image(store, id, incoming.request.variant)};
  } catch (const UnknownModule&) {
    return std::nullopt;
  }
}

Library::Opened Library::open(const Incoming& incoming) {
  if (auto opened = open_by_memo(incoming)) return std::move(*opened);
  const cache::FileWatcher::Sighting sighting = watcher_.look_at(incoming.descriptor);
  for (const cache::Store& store : cache_.stores_for(incoming.party)) {
    if (auto opened = sighting.module ? open_known(incoming, store, *sighting.module) : std::nullopt)
      return std::move(*opened);
  }
  cache::Snapshot snapshot = snapshot_of(incoming.descriptor);
  watcher_.remember(sighting, snapshot.module);
  Opened opened = open_by_content(incoming, snapshot);
  if (snapshot.memo == cache::Memo::kWhenSettled) schedule_memo(incoming, snapshot.identity);
  return opened;
}

Library::Opened Library::open_by_content(const Incoming& incoming, cache::Snapshot& snapshot) {
  const abi::Variant variant = incoming.request.variant;
  // The file decides who is told of it; but whoever has a public module's bytes may share its image.
  const cache::Store home = snapshot.is_public ? cache_.public_store() : cache_.store_of(incoming.party);
  const bool shared = posix::exists(cache_.public_store().source_path(snapshot.module));
  if (shared && !snapshot.is_public)
    snapshot.origin = posix::read_link(cache_.public_store().origin_path(snapshot.module));
  Opened opened = {module_in(shared ? cache_.public_store() : home, snapshot.module), {}};
  opened.module->provide(snapshot);
  opened.image = opened.module->open_image(variant);
  if (snapshot.memo == cache::Memo::kNow) {
    cache_.reserve(home, cache::kBlockSize);
    home.create();
    home.link(home.memo_path(snapshot.identity, variant), opened.module->store(), snapshot.module, variant);
  }
  return opened;
}

// A file that was just written may change again within its times' granularity. So hash it again later.
void Library::schedule_memo(const Incoming& incoming, const abi::FileIdentity& identity) {
  auto later = std::make_shared<Incoming>(incoming.party, incoming.request, std::vector<uint8_t>(),
                                          cache::reopen(incoming.descriptor));
  if (!later->descriptor) return;  // then a later launch makes the entry
  const auto memoise = [this, later, identity](const ShouldStop&) {
    if (cache::identify(later->descriptor) != identity) return true;
    cache::Snapshot snapshot = snapshot_of(later->descriptor);
    if (snapshot.memo == cache::Memo::kNow) open_by_content(*later, snapshot);
    return true;
  };
  const auto settled =
      std::chrono::nanoseconds(identity.changed + cache::kSettleNanoseconds) + std::chrono::milliseconds(10);
  schedule({.run = memoise,
            .party = later->party,
            .name = cache_.store_of(later->party).memo_path(identity, later->request.variant),
            .optional = true,
            .not_before = Clock::now() + (settled - std::chrono::system_clock::now().time_since_epoch())});
}

void Library::schedule_compilation(const cache::Store& store, const abi::ModuleId& id, abi::Variant variant) {
  const auto compile = [=, this](const ShouldStop& should_stop) {
    const auto run = [&] {
      return module_in(store, id)->compile(variant, false, should_stop) != Module::Compiled::kStopped;
    };
    if (store.is_in_memory()) return run();
    const std::string path = store.image_path(id, variant);
    if (!posix::exists(path)) return true;  // evicted since
    const CrashCount attempts(path);
    return attempts.exhausted() || run();
  };
  schedule({.run = compile, .party = store.party, .name = store.image_path(id, variant)});
}

void Library::schedule(Background::Task task) {
  task.run = [this, run = std::move(task.run), name = task.name](const ShouldStop& should_stop) {
    try {
      return run(should_stop);
    } catch (const std::exception& error) {
      count(counters_.failures);
      log(name + ": " + error.what());
      return true;
    }
  };
  background_.submit(std::move(task));
}

}  // namespace transom::service
