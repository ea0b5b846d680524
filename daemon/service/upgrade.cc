#include "daemon/service/upgrade.h"

#include <fcntl.h>

#include "daemon/cache/history.h"
#include "daemon/service/crash_count.h"
#include "daemon/service/log.h"
#include "loader/abi/vdso.h"

namespace transom::service {
namespace {

// One queue for every store keeps the order, and lets each user's own compilations go beside it.
constexpr cache::Party kUpgrader = cache::container_party(UINT64_MAX);

void provide_vdso(Module& module, const abi::Vdso& vdso) {
  cache::Snapshot snapshot;
  snapshot.copy = posix::Buffer(vdso.image.size());
  std::ranges::copy(vdso.image, snapshot.copy.bytes().begin());
  snapshot.origin = cache::kVdsoOrigin;
  module.provide(snapshot);
}

// False if it was told to stop.
bool rebuild(Library& library, const cache::OutdatedImage& old, const ShouldStop& should_stop) {
  const posix::Descriptor file(open(old.path.c_str(), O_RDONLY | O_CLOEXEC | O_NOATIME));
  const bool is_vdso = abi::is_vdso(old.module);
  if (!file || !(is_vdso || posix::exists(old.store.source_path(old.module)))) return true;  // evicted since
  cache::History history = cache::history_in(posix::read_start(file, posix::status_of(file).st_size).bytes());
  old.store.create();
  const CrashCount attempts(old.store.image_path(old.module, old.variant));
  if (attempts.exhausted()) return true;

  const std::shared_ptr<Module> module = library.module_in(old.store, old.module);
  if (is_vdso) {
    provide_vdso(*module, abi::vdso_for(old.module == abi::kVdso32Module));
    history.demands.clear();
  }
  for (const auto [address, scope] : history.demands) {
    if (should_stop()) return false;
    module->anticipate(old.variant, address, scope);
  }
  return module->compile(old.variant, history.is_whole_module, should_stop) != Module::Compiled::kStopped;
}

}  // namespace

void schedule_upgrade(cache::Cache& cache, Library& library, Background& background, Counters& counters) {
  const auto task_for = [&](const cache::OutdatedImage& old) {
    return [&, old](const ShouldStop& should_stop) {
      try {
        if (!rebuild(library, old, should_stop)) return false;
        // Two versions may be sharing a private cache.
        if (cache.is_system()) unlink(old.path.c_str());
      } catch (const std::exception& error) {
        count(counters.failures);
        log("rebuilding " + old.path + ": " + error.what());
      }
      return true;
    };
  };
  const auto survey = [&, task_for](const ShouldStop&) {
    for (const cache::OutdatedImage& old : cache::list_outdated_images(cache.all_stores()))
      background.submit({.run = task_for(old), .party = kUpgrader, .name = old.path});
    return true;
  };
  background.submit({.run = survey, .party = kUpgrader});
}

}  // namespace transom::service
