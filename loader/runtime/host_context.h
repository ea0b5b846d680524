// A thread in the guest, as a host signal handler sees it.
#pragma once

#include <ucontext.h>

#include <cstdint>
#include <optional>

#include "loader/code/process_memory.h"
#include "loader/runtime/internals.h"

namespace transom::runtime {

class HostContext {
 public:
  static constexpr unsigned kZeroRegister = 31;

  explicit HostContext(ucontext_t& context) : machine_(context.uc_mcontext), thread_(current_thread()) {}

  [[nodiscard]] Thread& thread() const { return thread_; }
  [[nodiscard]] ThreadInternals& internals() const { return *thread_.internals; }
  [[nodiscard]] bool in_guest() const {
    const Range stack = internals().return_stack;
    return machine_.sp >= stack.begin && machine_.sp <= stack.end;
  }

  [[nodiscard]] uint64_t pc() const { return machine_.pc; }
  void jump(uint64_t pc) { machine_.pc = pc; }
  void skip() { machine_.pc += code::kInstructionSize; }
  [[nodiscard]] uint64_t nzcv() const { return machine_.pstate & 0xf000'0000; }
  [[nodiscard]] uint64_t get(unsigned number) const {
    return number == kZeroRegister ? 0 : machine_.regs[number];
  }
  void set(unsigned number, uint64_t value) {
    if (number != kZeroRegister) machine_.regs[number] = value;
  }

  [[nodiscard]] std::optional<bool> faulted_on_present_page() const;

  void empty_return_stack();
  // Takes the guest's state at this point, and has the thread go on at continue_after_handler.
  void leave_guest(const code::GuestPoint& point);
  // The same, keeping enough that restore() can come back to this very instruction.
  void interrupt_guest(const code::GuestPoint& point);
  // The vector registers and FPSR are left to transom_restore_interrupted.
  void restore();

 private:
  [[nodiscard]] const void* vectors() const;
  [[nodiscard]] const void* float_status() const;

  mcontext_t& machine_;
  Thread& thread_;
};

}  // namespace transom::runtime
