// Finds the module that a request means, among those that its user may have, and keeps the memo and the queue
// of compilations. Safe to call from many threads.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "daemon/cache/file_watcher.h"
#include "daemon/service/module.h"
#include "daemon/service/server.h"

namespace transom::service {

class Library {
 public:
  Library(cache::Cache& cache, Background& background, Counters& counters)
      : cache_(cache), background_(background), counters_(counters) {}

  Response open_file(const Incoming& incoming);
  Response open_module(const Incoming& incoming);
  Response translate(const Incoming& incoming);
  Response report_misaligned(const Incoming& incoming);
  // Responds later, unless it throws.
  void prewarm(const Incoming& incoming, const Respond& respond);

  // For those who have settled by other means which store a client may use.
  std::shared_ptr<Module> module_in(const cache::Store& store, const abi::ModuleId& id);
  Response translate_in(const cache::Store& store, const abi::Request& request);
  posix::Descriptor open_image(const cache::Store& store, const abi::ModuleId& id, abi::Variant variant);
  Response report_misaligned_in(const cache::Store& store, const Incoming& incoming);
  cache::Snapshot snapshot_of(const posix::Descriptor& file);
  cache::FileWatcher& watcher() { return watcher_; }

  // Queues a look through the cache, for litter and for logs that an earlier daemon did not get to compile.
  void schedule_sweep();
  // Frees the memory of modules that are not in use.
  void release_modules(size_t keep_count, size_t keep_bytes);

 private:
  struct Opened {
    std::shared_ptr<Module> module;
    posix::Descriptor image;
  };

  cache::Store store_with_module(const Incoming& incoming);
  std::optional<Opened> open_by_memo(const Incoming& incoming);
  std::optional<Opened> open_known(const Incoming& incoming, const cache::Store& store,
                                   const abi::ModuleId& id);
  Opened open(const Incoming& incoming);
  Opened open_by_content(const Incoming& incoming, cache::Snapshot& snapshot);
  void schedule_memo(const Incoming& incoming, const abi::FileIdentity& identity);
  void schedule_compilation(const cache::Store& store, const abi::ModuleId& id, abi::Variant variant);
  // Turns an exception into a line in the log.
  void schedule(Background::Task task);

  cache::Cache& cache_;
  Background& background_;
  Counters& counters_;
  cache::FileWatcher watcher_;
  std::mutex mutex_;                            // for modules_
  std::list<std::shared_ptr<Module>> modules_;  // the most recently used first; one for each store and id
};

}  // namespace transom::service
