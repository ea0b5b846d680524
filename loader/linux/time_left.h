// A sleep that the loader or a tracer cuts short is made again, and must not then start from its beginning.
#pragma once

#include <cerrno>
#include <cstdint>
#include <ctime>

#include "loader/linux/ptrace/trace_state.h"
#include "loader/runtime/thread.h"

namespace transom::os {

struct TimeLeft {
  // Whether `time` belongs to the call that the thread is making.
  [[nodiscard]] bool is_of_call(const runtime::Thread& thread) const {
    return stack_pointer == thread.registers.gpr[abi::kRsp] && rip == thread.registers.rip;
  }

  // The host's call has written `time`, if this result says that it was interrupted.
  void note_result(const runtime::Thread& thread, long result) {
    const bool is_interrupted = result == -EINTR || ptrace::is_diverted(result);
    stack_pointer = is_interrupted ? thread.registers.gpr[abi::kRsp] : 0;
    rip = thread.registers.rip;
  }

  // The guest has been told of the interruption.
  void forget() { stack_pointer = 0; }

  timespec time = {};
  uint64_t stack_pointer = 0;
  uint64_t rip = 0;
};

}  // namespace transom::os
