// What the Linux layer keeps for each thread.
#pragma once

#include <signal.h>
#include <sys/epoll.h>

#include <atomic>
#include <cstdint>

#include "loader/base/array.h"
#include "loader/linux/ptrace/trace_state.h"
#include "loader/linux/time_left.h"
#include "loader/runtime/thread.h"

namespace transom::os {

using SignalSet = uint64_t;

struct Call;
struct SignalActions;

namespace coredump {
struct ThreadImage;
}

// x86-64's stack_t.
struct AlternateStack {
  uint64_t base;
  uint64_t flags;  // an int and its padding
  uint64_t size;
};

struct SignalState {
  SignalSet mask;
  // Set while a signal that ended a call such as sigsuspend waits to be delivered under that call's mask.
  bool mask_is_temporary;
  SignalSet lasting_mask;
  SignalActions* actions;
  AlternateStack stack;
  // Every frame repeats the thread's last exception.
  uint64_t trap_number;
  uint64_t error_code;
  uint64_t fault_address;

  // The host's handler writes these. A signal is HELD from the handler until delivery, and meanwhile the host
  // blocks all others. A reserved signal that somebody sent is DEFERRED, until the guest's mask lets it in.
  std::atomic<bool> holding;
  std::atomic<bool> has_deferred_anew;  // see deferred_signals.h
  std::atomic<SignalSet> deferred;
  siginfo_t held;
  siginfo_t deferred_info[3];
};

struct Filter;

// It changes only under code::process_memory, since TSYNC changes other threads'.
struct SeccompState {
  static constexpr uint32_t kNoProcess = 0;  // the task has not started, or is ending
  static constexpr uint32_t kFirstProcess = 1;

  std::atomic<Filter*> newest;
  uint32_t process;  // tells apart the processes that share this memory
};

struct UserDispatch {
  uint64_t exempt_start;
  uint64_t exempt_size;
  uint64_t selector;
};

struct ThreadData {
  SignalState signals;
  Array<epoll_event> epoll_events;
  Array<uint64_t> exec_lists;  // an i386 execve's arguments and environment, widened
  // See interception.h.
  bool is_i386_call;  // the latest call came by `int $0x80`
  std::atomic<uint32_t> interceptors;
  int64_t call_number;  // the kernel's orig_rax, during an intercepted call: -1 skips it
  SeccompState seccomp;
  UserDispatch user_dispatch;
  std::atomic<uint32_t> errands;  // see signals.h
  TimeLeft time_left;
  ptrace::TraceState trace;
  std::atomic<coredump::ThreadImage*> core_image;
  // See kernel_writes.h.
  std::atomic<bool> in_call;
  std::atomic<uint64_t> thread_id_word;   // which the kernel sets as the thread starts, or clears as it ends
  std::atomic<const Call*> widened_call;  // the x86-64 call that an i386 one is making
  uint64_t robust_list;
  uint32_t i386_robust_list;

  bool freed_by_parent;  // a vfork child
};

inline ThreadData& thread_data(runtime::Thread& thread = runtime::current_thread()) { return *thread.os_data; }

}  // namespace transom::os
