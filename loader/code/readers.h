// When host code may be unmapped.
//
// Threads keep host addresses in their lookup tables and return stacks, and nobody else touches those. Code
// that is out of date is therefore first made to trap, and the epoch moves on. A thread that finds a new epoch
// as it leaves the loader forgets every host address. The code goes once each thread has done so, or is in the
// loader and must. A thread that only computes is summoned to the loader.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace transom::code {

inline constinit std::atomic<uint64_t> epoch = 0;

struct Reader {
  std::atomic<bool> in_guest = false;
  std::atomic<uint64_t> seen_epoch = 0;
  Reader* next = nullptr;
  Reader* previous = nullptr;

  // False if the thread must first forget what it knows.
  [[nodiscard]] bool enter_guest() {
    in_guest.store(true);
    return epoch.load() == seen_epoch.load(std::memory_order_relaxed);
  }
  void leave_guest() { in_guest.store(false, std::memory_order_release); }
};

// Hold space.mutex for the rest.
void add_reader(Reader& reader);
void remove_reader(Reader& reader);
Reader* first_reader();

// Calls dispose(object) once no thread can reach it.
void retire(void (*dispose)(void*), void* object);
void dispose_of_unreachable();
// Drops the lock until no more than so many objects are left, or another process in this memory has kept one
// too long.
void wait_for_disposal(size_t tolerated);

// loader/runtime defines these. The first sends each other thread through the loader soon. The second also
// waits until none can run translated code.
void summon_readers();
void pause_readers();

// Makes changed instructions take effect at once in threads that are running.
void synchronise_threads();

}  // namespace transom::code
