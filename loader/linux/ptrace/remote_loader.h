// The loader in a traced process. It is the same build as the tracer's, so each of its objects lies at one
// distance from the tracer's own.
#pragma once

#include <cstdint>

#include "loader/linux/ptrace/host_thread.h"
#include "loader/linux/ptrace/protocol.h"

namespace transom::os::ptrace {

class RemoteLoader {
 public:
  enum State : uint8_t {
    kUnknown,
    kStarting,  // it cannot take a summons yet
    kReady,
    kAbsent,  // an AArch64 program, or another build
  };

  [[nodiscard]] State state() const { return state_; }
  // The thread must be stopped, here and below.
  void find(const HostThread& thread, const HostRegisters& registers);
  // Says whether that is where the thread is, and learns from it.
  bool recognise_trap(const HostRegisters& registers);

  // At the `svc` of host_call, or just past it.
  [[nodiscard]] bool is_before_call(const HostRegisters& registers) const;
  [[nodiscard]] bool is_after_call(const HostRegisters& registers) const;

  // For a thread that is not at the trap. Its registers are exact if it is in a system call of the guest's.
  static void read_thread(const HostThread& thread, Mailbox& mailbox);
  static void write_orders(const HostThread& thread, const Orders& orders);

  void note_write(const HostThread& thread, Range range) const;

 private:
  [[nodiscard]] uint64_t address_of(const void* own) const { return to_address(own) + distance_; }
  bool try_distance(const HostThread& thread, uint64_t distance);

  State state_ = kUnknown;
  uint64_t distance_ = 0;
};

}  // namespace transom::os::ptrace
