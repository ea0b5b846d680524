#include "daemon/service/container_access.h"

#include <algorithm>

#include "daemon/cache/digest.h"
#include "loader/abi/vdso.h"

namespace transom::service {
namespace {

// About 8 MiB. Forgetting costs a hash of each file that is still in use.
constexpr size_t kMaxMemoEntries = 1 << 16;

}  // namespace

Response ContainerAccess::open_file(const Incoming& incoming) {
  const auto identity = cache::lasting_identity(incoming.descriptor);
  const cache::FileWatcher::Sighting sighting = library_.watcher().look_at(incoming.descriptor);
  if (const auto module = identity ? recall({incoming.account, *identity}) : sighting.module) {
    try {
      return open_known(incoming, *module);
    } catch (const UnknownModule&) {
      // It was evicted, or is another container's own.
    }
  }
  return open_by_content(incoming, sighting);
}

Response ContainerAccess::open_module(const Incoming& incoming) {
  check_ticket(incoming);
  return open_known(incoming, incoming.request.module);
}

Response ContainerAccess::translate(const Incoming& incoming) {
  check_ticket(incoming);
  return library_.translate_in(store_with(incoming.party, incoming.request.module), incoming.request);
}

Response ContainerAccess::report_misaligned(const Incoming& incoming) {
  check_ticket(incoming);
  return library_.report_misaligned_in(store_with(incoming.party, incoming.request.module), incoming);
}

std::optional<abi::ModuleId> ContainerAccess::recall(const MemoKey& key) {
  const std::scoped_lock lock(mutex_);
  auto found = memo_.find(key);
  if (found == memo_.end()) found = memo_.find({0, key.second});
  return found != memo_.end() ? std::optional(found->second) : std::nullopt;
}

void ContainerAccess::remember(const MemoKey& key, const abi::ModuleId& module) {
  const std::scoped_lock lock(mutex_);
  if (memo_.size() == kMaxMemoEntries) memo_.clear();
  memo_[key] = module;
}

Response ContainerAccess::open_by_content(const Incoming& incoming,
                                          const cache::FileWatcher::Sighting& sighting) {
  const auto identity = cache::settled_identity(incoming.descriptor);
  cache::Snapshot snapshot = library_.snapshot_of(incoming.descriptor);
  library_.watcher().remember(sighting, snapshot.module);
  if (identity && identity == cache::lasting_identity(incoming.descriptor)) {
    remember({incoming.account, *identity}, snapshot.module);
  }
  const std::scoped_lock lock(arrivals_.at(snapshot.module.front()));
  const cache::Store own = cache_.store_of(incoming.party);
  const cache::Store store = cache_.store_for_container(incoming.party, snapshot.module)
                                 .value_or(snapshot.is_public ? cache_.public_store() : own);
  const std::shared_ptr<Module> module = library_.module_in(store, snapshot.module);
  module->provide(snapshot);
  posix::Descriptor image = module->open_image(incoming.request.variant);
  if (store == own && snapshot.is_readable_by_all) cache_.share_among_containers(own, snapshot.module);
  return {abi::Status::kImage, ticket_for(snapshot.module), std::move(image)};
}

Response ContainerAccess::open_known(const Incoming& incoming, const abi::ModuleId& module) {
  const cache::Store store = store_with(incoming.party, module);
  return {abi::Status::kImage, ticket_for(module),
          library_.open_image(store, module, incoming.request.variant)};
}

// A wrong ticket is answered like a missing module, so that it tells nothing.
void ContainerAccess::check_ticket(const Incoming& incoming) {
  const abi::ModuleId& module = incoming.request.module;
  const auto ticket = std::span(incoming.payload).first(std::min(incoming.payload.size(), sizeof(abi::Ticket)));
  // Comparing digests takes a time that says nothing of the ticket.
  if (!abi::is_vdso(module) && cache::sha256({ticket}) != cache::sha256({ticket_for(module)})) {
    throw UnknownModule();
  }
}

cache::Store ContainerAccess::store_with(cache::Party party, const abi::ModuleId& module) {
  std::optional<cache::Store> store = cache_.store_for_container(party, module);
  if (!store) throw UnknownModule();
  return std::move(*store);
}

std::vector<uint8_t> ContainerAccess::ticket_for(const abi::ModuleId& module) {
  const std::scoped_lock lock(mutex_);
  if (!secret_) secret_ = cache_.container_secret();
  const cache::Digest digest = cache::sha256({*secret_, module});
  return {digest.begin(), digest.begin() + sizeof(abi::Ticket)};
}

}  // namespace transom::service
