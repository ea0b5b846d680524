// ptrace between guests rests on the host's: the tracer really traces the tracee's thread. So the kernel
// decides who may trace whom, routes `wait` and SIGCHLD, and carries out group-stops and default actions.
//
// But the kernel stops a thread at any host instruction, and for the loader's own traps too. The tracer's
// loader hides those HOST STOPS from its guest. The stops that it shows are made at one place, THE TRAP, a
// `brk` to which the tracee comes with a Mailbox in x0-x30. The tracer edits that, and steps over the trap.
//
// The tracee comes by itself for system calls, faults, steps and forks. For anything else the tracer holds the
// news, and FETCHES the tracee: by a SIGTRAP with kSummonsMark, or if it sleeps in a call for the guest, by
// DIVERTING that call's result.
#pragma once

#include <signal.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>

#include "loader/linux/ptrace/trace_state.h"
#include "loader/linux/user_registers.h"

namespace transom::os::ptrace {

// All that the kernel keeps of a siginfo_t.
using SignalInfo = std::array<uint64_t, 6>;

inline SignalInfo pack(const siginfo_t& info) {
  SignalInfo packed;
  std::memcpy(&packed, &info, sizeof packed);
  return packed;
}

inline siginfo_t unpack(const SignalInfo& packed) {
  siginfo_t info = {};
  std::memcpy(&info, &packed, sizeof packed);
  return info;
}

enum class Reason : uint8_t {
  kFetched,
  kFault,   // a signal that the thread has caused
  kSignal,  // one that was sent
  kGroupStop,
  kCallEntry,
  kCallExit,
  kEvent,   // or the SIGTRAP with which a step enters a handler
  kEnding,  // never shown: it leaves the registers for the host's exit event, by when the thread has freed them
};

// A wait status without its low byte.
constexpr int status_of_event(int event, int signal = SIGTRAP) { return event << 8 | signal; }

// It needs no access to the tracee's memory, which the kernel denies if that is not dumpable.
struct Mailbox {
  static constexpr uint32_t kMagic = 0x7c1e'5b03;

  GeneralRegisters registers;
  SignalInfo info;
  uint64_t mask;
  Orders orders;
  uint32_t message;  // for PTRACE_GETEVENTMSG
  uint16_t status;
  Reason reason;
  bool holds_signal;  // so the host's mask must stay
  uint32_t magic;
  // The tracer's answer. If it has gone, these stay as they were.
  uint8_t signal;
  bool stays_traced;
  bool comes_again;
  bool vectors_changed;
};
static_assert(sizeof(Mailbox) == 31 * sizeof(uint64_t));

// At the trap, the top of the host's stack has its address.
struct StopRecord {
  Mailbox mailbox;
  abi::XsaveArea vectors;
};

// Pages that tracers have written, whose translations must go before a stopped thread runs again.
struct WrittenPages {
  static constexpr size_t kCapacity = 1024;

  std::atomic<uint64_t> added;
  std::atomic<uint64_t> taken;
  Range ring[kCapacity];
};
extern WrittenPages written_pages;

}  // namespace transom::os::ptrace

extern "C" {
void transom_stop_for_tracer(transom::os::ptrace::StopRecord& record);
extern const char transom_tracer_trap[];
}
