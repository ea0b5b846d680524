// A thread that the caller traces, as the host's ptrace shows it. All but send() need it to be stopped.
#pragma once

#include <asm/ptrace.h>
#include <signal.h>

#include <cstdint>
#include <optional>

#include "loader/base/bits.h"
#include "loader/base/syscall.h"

namespace transom::os::ptrace {

using HostRegisters = user_pt_regs;

class HostThread {
 public:
  explicit HostThread(int id) : id_(id) {}

  [[nodiscard]] int id() const { return id_; }

  template <typename Address = int, typename Data = int>
  long request(long number, Address address = 0, Data data = 0) const {
    return sys(SYS_ptrace, number, id_, address, data);
  }

  // Whether it is stopped, and traced by the calling thread.
  [[nodiscard]] bool is_at_hand() const;
  [[nodiscard]] uint64_t event_message() const;
  [[nodiscard]] std::optional<HostRegisters> registers() const;
  void set_registers(const HostRegisters& registers) const;
  [[nodiscard]] uint64_t thread_pointer() const;
  // At the exit of a system call: keeps the kernel from restarting it.
  void forget_call() const;
  // The reserved signals stay unblocked.
  void set_mask(uint64_t mask) const;
  void send(int signal) const { sys(SYS_tkill, id_, signal); }

  // In whole words.
  [[nodiscard]] bool read(void* to, uint64_t from, size_t size) const;
  bool write(uint64_t to, const void* from, size_t size) const;
  [[nodiscard]] std::optional<uint64_t> peek(uint64_t address) const;

 private:
  int id_;
};

}  // namespace transom::os::ptrace
