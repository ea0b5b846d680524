// The guest's signals. The host's kernel queues and routes them, and carries out every default action: the
// host's mask is the guest's, and the host ignores or handles a signal as the guest does. The exceptions are
// the three RESERVED signals, which the loader needs for itself: they are always handled and never blocked.
//
// The host's handler only records a signal (see SignalState) and sets Thread::signal_pending. The guest's frame
// is built later, in deliver_signals, which always ends by bringing the host's mask back in step.
#pragma once

#include <bit>
#include <cerrno>

#include "loader/base/function_ref.h"
#include "loader/base/guest_copy.h"
#include "loader/base/lock.h"
#include "loader/linux/thread_data.h"

namespace transom::os {

inline constexpr int kSignalCount = 64;

constexpr SignalSet set_of(int signal) { return SignalSet{1} << (signal - 1); }
constexpr int first_of(SignalSet set) { return std::countr_zero(set) + 1; }

inline constexpr SignalSet kAllSignals = ~SignalSet{0};
inline constexpr SignalSet kUnblockable = set_of(SIGKILL) | set_of(SIGSTOP);
inline constexpr SignalSet kReserved = set_of(SIGTRAP) | set_of(SIGBUS) | set_of(SIGSEGV);

// signal_actions.cc

// The kernel's struct sigaction, which both architectures share.
struct SignalAction {
  static constexpr uint64_t kDefault = 0;
  static constexpr uint64_t kIgnore = 1;
  static constexpr uint64_t kForI386 = 0x0200'0000;  // it was set by an i386 call, and gets that kind of frame
  static constexpr uint64_t kHasRestorer = 0x0400'0000;

  uint64_t handler = kDefault;
  uint64_t flags = 0;
  uint64_t restorer = 0;
  SignalSet mask = 0;

  [[nodiscard]] bool has_handler() const { return handler > kIgnore; }
};

struct ActionTable {
  SignalSet known = 0;   // the others are as the process inherited them, and the host has not been asked yet
  SignalSet caught = 0;  // those whose default action the host leaves to the loader
  SignalAction actions[kSignalCount];
};

// Shared as CLONE_SIGHAND says.
struct SignalActions {
  Guarded<ActionTable> table;
  std::atomic<uint32_t> users = 1;
};

SignalActions* start_actions();
SignalActions* inherit_actions(SignalActions& actions, bool shared);
void release_actions(SignalActions* actions);
void clear_handlers(SignalActions& actions);
SignalAction action_of(SignalActions& actions, int signal);
// The same, but obeys SA_RESETHAND.
SignalAction take_action(SignalActions& actions, int signal);
// Has the host ignore the reserved signals that the guest ignores, or handle them again.
void expose_ignored(SignalActions& actions, bool exposed);
// If RLIMIT_CORE allows a core, has the host leave to the loader the default actions that dump one.
void catch_core_signals(SignalActions& actions);
// Likewise for SIGCHLD, which tells a tracer of a stop that may need it. Or else no longer.
void catch_child_signal(SignalActions& actions, bool catches);
[[noreturn]] void die_of(int signal);
[[noreturn]] void die_of(const siginfo_t& info);

// signal_masks.cc

// Each returns false, having changed nothing, if a pending signal must be delivered first.
[[nodiscard]] bool set_mask(runtime::Thread& thread, SignalSet mask);
bool update_host_mask(const SignalState& signals);

siginfo_t& deferred_slot(SignalState& signals, int signal);
void defer(SignalState& signals, const siginfo_t& info);
siginfo_t take_deferred(SignalState& signals, int signal);
// Puts a signal back in the kernel's queue for this thread.
void requeue(const siginfo_t& info);
// Makes a deferred signal that `mask` lets in pending, and says whether there was one.
bool release_deferred(runtime::Thread& thread, SignalSet mask);
// After a wait under `mask` gave EINTR.
void deliver_under(runtime::Thread& thread, SignalSet mask);

// Runs wait(host_mask), a call that waits under the guest's mask at `address`, or under none if that is 0.
template <typename Wait>
long wait_under_mask(uint64_t address, uint64_t size, Wait wait) {
  if (address == 0) return wait(nullptr);
  if (size != sizeof(SignalSet)) return -EINVAL;
  const auto mask = read_guest<SignalSet>(address);
  if (!mask) return -EFAULT;
  runtime::Thread& thread = runtime::current_thread();
  const SignalSet host_mask = *mask & ~kReserved;
  const long result = release_deferred(thread, *mask) ? -EINTR : wait(&host_mask);
  if (ptrace::is_diverted(result)) thread.signal_pending = 1;
  if (result == -EINTR || ptrace::is_diverted(result)) deliver_under(thread, *mask);
  return result;
}

// While this lives, the kernel has the guest's true mask and ignored signals, for the next program to inherit.
class SignalHandover {
 public:
  explicit SignalHandover(SignalState& signals);
  SignalHandover(const SignalHandover&) = delete;
  SignalHandover& operator=(const SignalHandover&) = delete;
  ~SignalHandover();

 private:
  SignalState& signals_;
};

// signal_stack.cc

bool contains(const AlternateStack& stack, uint64_t pointer);
// 0, SS_ONSTACK or SS_DISABLE.
int stack_status(const AlternateStack& stack, uint64_t pointer);
long change_stack(AlternateStack& stack, const AlternateStack& wanted, uint64_t pointer);
// After a frame has recorded the stack: obeys SS_AUTODISARM.
void disarm_stack(AlternateStack& stack);

// signal_delivery.cc

// What a thread does in deliver_signals, beside delivering them.
enum Errand : uint8_t { kVisitTracer = 1 << 0, kServeTracees = 1 << 1, kJoinDump = 1 << 2 };

inline void send_on_errand(runtime::Thread& thread, Errand errand) {
  thread_data(thread).errands |= errand;
  thread.signal_pending = 1;
}

void handle_host_signal(int signal, siginfo_t* info, void* context);
// For a SIGCHLD that the guest has no handler for.
void handle_child_signal(int signal, siginfo_t* info, void* context);
// As for a fault: enters the guest's handler, or if the signal is blocked or has none, ends the process.
void force_signal(runtime::Thread& thread, const siginfo_t& info);
// The work of a sigreturn. `mask` is the frame's, if that can be read, and pop() restores the rest.
long return_from_handler(std::optional<SignalSet> mask, FunctionRef<bool()> pop);
// In a new thread, whose mask is already in its SignalState.
void start_thread_signals(runtime::Thread& thread);
// A call gave EINTR: was that only for a reserved signal which the guest blocks or ignores?
bool woken_for_nothing(runtime::Thread& thread);

}  // namespace transom::os
