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

#include "loader/base/array.h"
#include "loader/space/space.h"

namespace transom::code {

// Threads read it with no lock.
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

class Readers;

// What only the layers above can do to the process's threads. Set at start-up.
struct ThreadHooks {
  // Sends each other thread through the loader soon.
  void (*summon)(const Readers& readers);
  // The same, and waits until none can run translated code.
  void (*pause)(const Readers& readers);
  // Whether the kernel may be about to write there. It is asked once kProtectedPages is set, so a system
  // call that it does not see yet will see that, and lift the protection.
  bool (*kernel_may_write)(const Readers& readers, const memory::Space& space, Range range);
};
inline constinit ThreadHooks thread_hooks = {};

// The threads, and the RETIRED code that some of them may still reach.
class Readers {
 public:
  void add(Reader& reader);
  void remove(Reader& reader);
  [[nodiscard]] Reader* first() const { return first_; }
  [[nodiscard]] bool are_several() const { return first_->next != nullptr; }

  [[nodiscard]] size_t count_in_guest() const;

  // Calls (owner.*Dispose)(object) once no thread can reach the object.
  template <auto Dispose, typename Owner, typename Object>
  void retire(Owner& owner, Object* object) {
    const auto dispose = [](void* from, void* what) {
      (static_cast<Owner*>(from)->*Dispose)(static_cast<Object*>(what));
    };
    retired_.push_back({++epoch, dispose, &owner, object});
  }
  void dispose_of_unreachable();
  // Whether more than so many objects are left, and it is of any use to wait for the oldest.
  [[nodiscard]] bool has_backlog(size_t tolerated) const {
    return retired_.size() > tolerated && retired_[0].epoch != hopeless_epoch_;
  }
  void give_up_on_oldest() { hopeless_epoch_ = retired_[0].epoch; }

  // Makes changed instructions take effect at once in threads that are running.
  void synchronise() const;

 private:
  struct Retired {
    uint64_t epoch;
    void (*dispose)(void* owner, void* object);
    void* owner;
    void* object;
  };

  Reader* first_ = nullptr;
  Array<Retired> retired_;  // the oldest first
  uint64_t summoned_epoch_ = 0;
  uint64_t hopeless_epoch_ = 0;  // of an object that was waited for in vain
};

}  // namespace transom::code
