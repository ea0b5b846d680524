#include "loader/code/readers.h"

#include <linux/membarrier.h>

#include "loader/base/array.h"
#include "loader/base/syscall.h"

namespace transom::code {
namespace {

struct Retired {
  uint64_t epoch;
  void (*dispose)(void*);
  void* object;
};

constinit Reader* readers = nullptr;
constinit Array<Retired> retired;

}  // namespace

void add_reader(Reader& reader) {
  reader.seen_epoch = epoch.load();
  reader.next = readers;
  if (readers != nullptr) readers->previous = &reader;
  readers = &reader;
}

void remove_reader(Reader& reader) {
  (reader.previous != nullptr ? reader.previous->next : readers) = reader.next;
  if (reader.next != nullptr) reader.next->previous = reader.previous;
}

Reader* first_reader() { return readers; }

void retire(void (*dispose)(void*), void* object) { retired.push_back({++epoch, dispose, object}); }

void dispose_of_unreachable() {
  if (retired.empty()) return;
  uint64_t oldest = UINT64_MAX;
  for (const Reader* reader = readers; reader != nullptr; reader = reader->next) {
    if (reader->in_guest.load()) oldest = std::min(oldest, reader->seen_epoch.load());
  }
  Retired* next = retired.begin();
  for (; next != retired.end() && next->epoch <= oldest; ++next) next->dispose(next->object);
  retired.erase(retired.begin(), next);
}

void synchronise_threads() {
  if (readers->next == nullptr) return;
  if (sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE) == -EPERM) {
    sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE);
    sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
  }
}

}  // namespace transom::code
