// Waits for descriptors to become ready.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

namespace transom::service {

class Poller {
 public:
  // Null where the kernel, a sandbox or an emulator refuses io_uring.
  static std::unique_ptr<Poller> on_io_uring();
  static std::unique_ptr<Poller> on_poll();

  virtual ~Poller() = default;

  // Reports the descriptor once, when it has POLLIN, POLLOUT or an error. It must stay open until then.
  virtual void watch(int descriptor, int16_t events) = 0;
  virtual std::vector<int> wait(std::chrono::milliseconds timeout) = 0;
};

}  // namespace transom::service
