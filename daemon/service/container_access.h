// Serves the clients that may read no store: containers, and those of an in-memory daemon. Such a client gets a
// module's images only by presenting its file, and then a ticket with which to ask for more. Safe to call from
// many threads.
#pragma once

#include <array>
#include <map>
#include <mutex>
#include <optional>

#include "daemon/service/library.h"

namespace transom::service {

class ContainerAccess {
 public:
  ContainerAccess(cache::Cache& cache, Library& library) : cache_(cache), library_(library) {}

  Response open_file(const Incoming& incoming);
  Response open_module(const Incoming& incoming);
  Response translate(const Incoming& incoming);
  Response report_misaligned(const Incoming& incoming);

 private:
  // A user's entries serve that user alone, so that one who can mount a forged disk misleads nobody else.
  // Root's serve everyone.
  using MemoKey = std::pair<uid_t, abi::FileIdentity>;

  std::optional<abi::ModuleId> recall(const MemoKey& key);
  void remember(const MemoKey& key, const abi::ModuleId& module);
  Response open_by_content(const Incoming& incoming, const cache::FileWatcher::Sighting& sighting);
  // These throw UnknownModule.
  Response open_known(const Incoming& incoming, const abi::ModuleId& module);
  void check_ticket(const Incoming& incoming);
  cache::Store store_with(cache::Party party, const abi::ModuleId& module);

  std::vector<uint8_t> ticket_for(const abi::ModuleId& module);

  cache::Cache& cache_;
  Library& library_;
  std::mutex mutex_;  // for the next two
  std::map<MemoKey, abi::ModuleId> memo_;
  std::optional<cache::Cache::Secret> secret_;
  // By a module's first byte, so that containers that start together settle on one store for it.
  std::array<std::mutex, 256> arrivals_;
};

}  // namespace transom::service
