#include "loader/code/readers.h"

#include <linux/membarrier.h>

#include <ctime>

#include "loader/base/array.h"
#include "loader/base/syscall.h"
#include "loader/memory/space.h"

namespace transom::code {
namespace {

struct Retired {
  uint64_t epoch;
  void (*dispose)(void*);
  void* object;
};

constinit Reader* readers = nullptr;
constinit Array<Retired> retired;
constinit uint64_t summoned_epoch = 0;
constinit uint64_t hopeless_epoch = 0;  // of an object that was waited for in vain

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
  if (!retired.empty() && std::exchange(summoned_epoch, epoch) != epoch) summon_readers();
}

void wait_for_disposal(size_t tolerated) {
  constexpr int kMostWaits = 2000;
  constexpr timespec kMoment = {0, 500'000};
  for (int waits = 1; retired.size() > tolerated && retired[0].epoch != hopeless_epoch; ++waits) {
    if (waits == kMostWaits) hopeless_epoch = retired[0].epoch;
    // So that time which a thread spends waiting for a processor does not count.
    pause_readers();
    memory::space.mutex.unlock();
    sys(SYS_nanosleep, &kMoment);
    memory::space.mutex.lock();
    dispose_of_unreachable();
  }
}

void synchronise_threads() {
  if (readers->next == nullptr) return;
  if (sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE) == -EPERM) {
    sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE);
    sys(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE);
  }
}

}  // namespace transom::code
