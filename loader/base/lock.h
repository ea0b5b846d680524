#pragma once

#include <atomic>
#include <cstdint>

namespace transom {

// Not recursive. A host signal handler may take one only if it interrupted translated code.
class Mutex {
 public:
  void lock() {
    uint32_t expected = kFree;
    if (!state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire)) wait();
  }
  void unlock() {
    if (state_.exchange(kFree, std::memory_order_release) == kWanted) wake();
  }

 private:
  enum : uint32_t { kFree, kHeld, kWanted };

  void wait();
  void wake();

  std::atomic<uint32_t> state_ = kFree;
};

class Lock {
 public:
  explicit Lock(Mutex& mutex) : mutex_(mutex) { mutex_.lock(); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { mutex_.unlock(); }

 private:
  Mutex& mutex_;
};

}  // namespace transom
