// Locks, and the state that they guard. A thread that needs several takes them in this order: a process's
// signal actions, code::process_memory, loader_heap.
#pragma once

#include <atomic>
#include <cstdint>

#include "loader/base/assert.h"
#include "loader/base/bits.h"

namespace transom {

// Not recursive. A host signal handler may take one only if it interrupted translated code or a guest copy.
class Mutex {
 public:
  void lock() {
    TRANSOM_ASSERT(!is_held_by_caller());
    uint32_t expected = kFree;
    if (!state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire)) wait();
    if constexpr (kAssertions) holder_.store(caller(), std::memory_order_relaxed);
  }
  void unlock() {
    TRANSOM_ASSERT(state_ != kFree);
    if constexpr (kAssertions) holder_.store(0, std::memory_order_relaxed);
    if (state_.exchange(kFree, std::memory_order_release) == kWanted) wake();
  }

  // For assertions: without them it is always false. A side thread counts as the thread that waits for it.
  [[nodiscard]] bool is_held_by_caller() const { return holder_.load(std::memory_order_relaxed) == caller(); }

 private:
  enum : uint32_t { kFree, kHeld, kWanted };

  // Not 0, even before there is a thread pointer.
  static uint64_t caller() { return ~to_address(__builtin_thread_pointer()); }

  void wait();
  void wake();

  std::atomic<uint32_t> state_ = kFree;
  std::atomic<uint64_t> holder_ = 0;
};

template <typename State>
class Locked;

// State that can be reached only through its lock. So a function that is given a State& runs with the lock
// held, and keeps it throughout; one that is given a Locked<State>& may drop it for a while.
template <typename State>
class Guarded {
 public:
  [[nodiscard]] Locked<State> lock() { return Locked<State>(*this); }
  [[nodiscard]] bool is_held_by_caller() const { return mutex_.is_held_by_caller(); }

 private:
  friend class Locked<State>;

  Mutex mutex_;
  State state_ = {};
};

template <typename State>
class Locked {
 public:
  explicit Locked(Guarded<State>& guarded) : guarded_(guarded) { guarded_.mutex_.lock(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { guarded_.mutex_.unlock(); }

  State* operator->() const {
    TRANSOM_ASSERT(guarded_.is_held_by_caller());
    return &guarded_.state_;
  }
  State& operator*() const& { return *operator->(); }
  State& operator*() const&& = delete;

  // Returns what `work` does. Whatever was found in the state before may be gone afterwards.
  template <typename Work>
  auto while_unlocked(Work work) {
    struct Relock {
      Mutex& mutex;
      ~Relock() { mutex.lock(); }
    } const relock = {guarded_.mutex_};
    guarded_.mutex_.unlock();
    return work();
  }

 private:
  Guarded<State>& guarded_;
};

}  // namespace transom
