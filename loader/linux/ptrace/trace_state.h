// What a thread knows of being traced. See protocol.h.
#pragma once

#include <atomic>
#include <cstdint>

namespace transom::os::ptrace {

// The request by which the tracer last let the thread go.
enum class Resumption : uint8_t { kContinue, kSystemCall, kStep, kEmulate, kEmulateAndStep };

struct Orders {
  uint32_t options;  // PTRACE_O_*
  Resumption how;
  bool seized;
  uint16_t unused;
};

struct TraceState {
  Orders orders = {};
  // The kernel's orig_rax, from the end of a system call until its signals have been delivered. Otherwise -1.
  int64_t call = -1;
  int64_t call_to_restart = -1;  // the one that restart_syscall stands for
  // As a tracer: it is in a `wait` that will see any stop, and needs no SIGCHLD.
  std::atomic<bool> awaits_any_tracee = false;
  bool owes_traceme = false;  // see trace_me
};

// The kernel's own results of an interrupted call, which a tracer sees.
inline constexpr long kRestartIfAsked = -512;      // ERESTARTSYS
inline constexpr long kRestartAlways = -513;       // ERESTARTNOINTR
inline constexpr long kRestartIfUnhandled = -514;  // ERESTARTNOHAND
inline constexpr long kRestartFromBlock = -516;    // ERESTART_RESTARTBLOCK

constexpr bool is_restart_code(long result) { return result <= kRestartIfAsked && result >= kRestartFromBlock; }

// A tracer adds this to one of those or to EINTR, as the result of host_call. No error lies so low.
inline constexpr long kDiversion = -1024;

constexpr bool is_diverted(long result) {
  return result < kDiversion && result >= kDiversion + kRestartFromBlock;
}

}  // namespace transom::os::ptrace
