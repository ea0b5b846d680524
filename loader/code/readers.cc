#include "loader/code/readers.h"

#include <linux/membarrier.h>

#include "loader/base/assert.h"
#include "loader/base/syscall.h"

namespace transom::code {

void Readers::add(Reader& reader) {
  reader.seen_epoch = epoch.load();
  reader.next = first_;
  if (first_ != nullptr) first_->previous = &reader;
  first_ = &reader;
}

void Readers::remove(Reader& reader) {
  Reader*& link = reader.previous != nullptr ? reader.previous->next : first_;
  TRANSOM_ASSERT(link == &reader);
  link = reader.next;
  if (reader.next != nullptr) reader.next->previous = reader.previous;
}

size_t Readers::count_in_guest() const {
  size_t found = 0;
  for (const Reader* reader = first_; reader != nullptr; reader = reader->next)
    found += reader->in_guest ? 1 : 0;
  return found;
}

void Readers::dispose_of_unreachable() {
  if (retired_.empty()) return;
  uint64_t oldest = UINT64_MAX;
  for (const Reader* reader = first_; reader != nullptr; reader = reader->next) {
    if (reader->in_guest.load()) oldest = std::min(oldest, reader->seen_epoch.load());
  }
  Retired* next = retired_.begin();
  for (; next != retired_.end() && next->epoch <= oldest; ++next) next->dispose(next->owner, next->object);
  retired_.erase(retired_.begin(), next);
  if (!retired_.empty() && std::exchange(summoned_epoch_, epoch) != epoch) thread_hooks.summon(*this);
}

void Readers::synchronise() const {
  if (!are_several()) return;
  if (sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE) == -EPERM) {
    sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE);
    sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
  }
}

}  // namespace transom::code
