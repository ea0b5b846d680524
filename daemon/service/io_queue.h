// Socket operations that finish later. A descriptor has one at a time, and must stay open until it finishes.
#pragma once

#include <sys/socket.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <vector>

namespace transom::service {

class IoQueue {
 public:
  struct Operation {
    enum Kind : uint8_t { kAccept, kReceive, kSend, kAwaitInput };
    Kind kind;
    int descriptor;             // to accept, it must be O_NONBLOCK
    msghdr* message = nullptr;  // to receive or send; in use until the operation finishes
  };

  struct Completion {
    int descriptor;
    int result;  // the system call's, or minus its errno, which is never EAGAIN or EINTR
  };

  // Null where the kernel, a sandbox or an emulator refuses io_uring.
  static std::unique_ptr<IoQueue> on_io_uring();
  static std::unique_ptr<IoQueue> on_poll();

  virtual ~IoQueue() = default;

  virtual void start(Operation operation) = 0;
  virtual std::vector<Completion> wait(std::chrono::milliseconds timeout) = 0;
};

}  // namespace transom::service
