#include "daemon/service/library.h"

#include <fcntl.h>

#include <algorithm>

#include "daemon/cache/inventory.h"
#include "daemon/service/log.h"

namespace transom::service {
namespace {

constexpr size_t kKeptModules = 128;
constexpr size_t kKeptModuleBytes = 256 << 20;

// A file beside an image that grows by a byte with each compilation that starts, and goes when one returns. If
// a module kills the daemon, this keeps every later daemon from trying it unasked.
class CrashCount {
 public:
  explicit CrashCount(const std::string& image_path) : path_(image_path + ".attempts") {
    const posix::Descriptor file = posix::open_file(path_, O_WRONLY | O_CREAT, 0600);
    const off_t attempts = posix::status_of(file).st_size;
    exhausted_ = attempts >= kMaxAttempts;
    if (!exhausted_) posix::check(ftruncate(file.get(), attempts + 1), path_);
  }
  CrashCount(const CrashCount&) = delete;
  CrashCount& operator=(const CrashCount&) = delete;
  ~CrashCount() {
    if (!exhausted_) unlink(path_.c_str());
  }

  [[nodiscard]] bool exhausted() const { return exhausted_; }

 private:
  static constexpr off_t kMaxAttempts = 3;
  std::string path_;
  bool exhausted_;
};

}  // namespace

Response Library::open_file(const std::shared_ptr<Incoming>& incoming) {
  return {abi::Status::kImage, {}, open(incoming).image};
}

Response Library::open_module(const Incoming& incoming) {
  return {abi::Status::kImage, {}, named_module(incoming)->open_image(incoming.request.variant)};
}

Response Library::translate(const Incoming& incoming) {
  const std::shared_ptr<Module> module = named_module(incoming);
  Response response = module->translate(incoming.request);
  schedule_compilation(module->store(), module->id(), incoming.request.variant);
  return response;
}

void Library::prewarm(const std::shared_ptr<Incoming>& incoming, const Respond& respond) {
  const auto compile = [this, respond, request = incoming->request,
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
      {.run = compile, .user = incoming->user, .urgent = incoming->request.address != kPrewarmWhenIdle});
}

void Library::schedule_sweep() {
  const auto sweep = [this](const ShouldStop&) {
    const std::vector<cache::Store> stores = cache_.all_stores();
    for (const cache::Store& store : stores) {
      cache::remove_litter(store);
      cache_.reserve(store, 0);
    }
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
  release_modules(kKeptModules, kKeptModuleBytes);
  return module;
}

std::shared_ptr<Module> Library::named_module(const Incoming& incoming) {
  const abi::Request& request = incoming.request;
  const cache::Store own = cache_.store_of(incoming.user);
  if (!cache_.is_system()) return module_in(own, request.module);
  // A user's own copy may be older than the public one, and be the one that the client has mapped.
  struct stat image = {};
  const bool maps_own = stat(own.image_path(request.module, request.variant).c_str(), &image) == 0 &&
                        image.st_dev == request.image_device && image.st_ino == request.image_inode;
  const cache::Store shared = cache_.public_store();
  return module_in(!maps_own && posix::exists(shared.source_path(request.module)) ? shared : own,
                   request.module);
}

std::optional<Library::Opened> Library::open_by_memo(const Incoming& incoming) {
  const abi::FileIdentity identity = cache::identify(incoming.descriptor);
  for (const cache::Store& store : cache_.stores_for(incoming.user)) {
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

Library::Opened Library::open(const std::shared_ptr<Incoming>& incoming) {
  if (auto opened = open_by_memo(*incoming)) return std::move(*opened);
  cache::Snapshot snapshot = cache::take_snapshot(incoming->descriptor);
  Opened opened = open_by_content(*incoming, snapshot);
  if (snapshot.memo == cache::Memo::kWhenSettled) schedule_memo(incoming, snapshot.identity);
  return opened;
}

Library::Opened Library::open_by_content(const Incoming& incoming, cache::Snapshot& snapshot) {
  const abi::Variant variant = incoming.request.variant;
  // The file decides who is told of it; but whoever has a public module's bytes may share its image.
  const cache::Store home = snapshot.is_public ? cache_.public_store() : cache_.store_of(incoming.user);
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
void Library::schedule_memo(const std::shared_ptr<Incoming>& incoming, const abi::FileIdentity& identity) {
  auto later = std::make_shared<Incoming>(incoming->user, incoming->request, std::vector<uint8_t>(),
                                          std::move(incoming->descriptor));
  const auto memoise = [this, later, identity](const ShouldStop&) {
    if (cache::identify(later->descriptor) != identity) return true;
    cache::Snapshot snapshot = cache::take_snapshot(later->descriptor);
    if (snapshot.memo == cache::Memo::kNow) open_by_content(*later, snapshot);
    return true;
  };
  const auto settled =
      std::chrono::nanoseconds(identity.changed + cache::kSettleNanoseconds) + std::chrono::milliseconds(10);
  schedule({.run = memoise,
            .user = later->user,
            .name = cache_.store_of(later->user).memo_path(identity, later->request.variant),
            .optional = true,
            .not_before = Clock::now() + (settled - std::chrono::system_clock::now().time_since_epoch())});
}

void Library::schedule_compilation(const cache::Store& store, const abi::ModuleId& id, abi::Variant variant) {
  const auto compile = [=, this](const ShouldStop& should_stop) {
    const std::string path = store.image_path(id, variant);
    if (!posix::exists(path)) return true;  // evicted since
    const CrashCount attempts(path);
    return attempts.exhausted() ||
           module_in(store, id)->compile(variant, false, should_stop) != Module::Compiled::kStopped;
  };
  schedule({.run = compile, .user = store.user, .name = store.image_path(id, variant)});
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
