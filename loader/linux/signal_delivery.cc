// From the host's handler to the guest's, and back.
#include "loader/linux/calls.h"
#include "loader/linux/coredump/core_dump.h"
#include "loader/linux/deferred_signals.h"
#include "loader/linux/host_call.h"
#include "loader/linux/ptrace/protocol.h"
#include "loader/linux/ptrace/tracee.h"
#include "loader/linux/ptrace/tracer.h"
#include "loader/linux/signal_frame.h"
#include "loader/linux/signals.h"
#include "loader/linux/unsupported.h"
#include "loader/linux/vsyscall.h"
#include "loader/runtime/host_signals.h"
#include "loader/runtime/os.h"
#include "loader/runtime/pause.h"

namespace transom::os {
namespace {

using runtime::Thread;

constexpr uint32_t kDebugTrap = 1;
constexpr uint32_t kBreakpointTrap = 3;
constexpr uint32_t kOverflowTrap = 4;

void install_host_stack(const Thread& thread) {
  const stack_t stack = {to_pointer(thread.signal_stack.begin), 0, thread.signal_stack.size()};
  sys(SYS_sigaltstack, &stack, nullptr);
}

bool enter_handler(Thread& thread, const siginfo_t& info, const SignalAction& action, bool after_fault) {
  SignalState& signals = thread_data(thread).signals;
  const SignalSet later_mask = signals.mask_is_temporary ? signals.lasting_mask : signals.mask;
  if (thread_data(thread).trace.call >= 0) ptrace::settle_call(thread, &action);
  thread_data(thread).time_left.forget();
  const auto push = (action.flags & SignalAction::kForI386) != 0 ? i386::push_frame : push_frame;
  if (!push(thread, info, action, later_mask, after_fault)) return false;
  signals.mask_is_temporary = false;
  signals.mask |= action.mask | ((action.flags & SA_NODEFER) != 0 ? 0 : set_of(info.si_signo));
  return true;
}

void punish_bad_frame(Thread& thread) {
  siginfo_t info = {};
  info.si_signo = SIGSEGV;
  info.si_code = SI_KERNEL;
  force_signal(thread, info);
}

void run_handler(Thread& thread, const siginfo_t& info, const SignalAction& action, bool after_fault) {
  if (enter_handler(thread, info, action, after_fault)) {
    if (thread.is_stepped) ptrace::stop_in_handler(thread);
    return;
  }
  if (info.si_signo == SIGSEGV) die_of(SIGSEGV);
  punish_bad_frame(thread);
}

// What the thread itself caused can be neither blocked nor ignored. Returns false if it must die instead.
bool force(Thread& thread, siginfo_t& info, bool after_fault) {
  if (ptrace::is_traced(thread_data(thread)) && !ptrace::stop_for_fault(thread, info, after_fault)) return true;
  SignalState& signals = thread_data(thread).signals;
  if ((signals.mask & set_of(info.si_signo)) != 0) return false;
  const SignalAction action = take_action(*signals.actions, info.si_signo);
  if (!action.has_handler()) return false;
  const SignalSet before = signals.mask;
  run_handler(thread, info, action, after_fault);
  // If this is refused, deliver_signals is about to run, and will see to it.
  if (((signals.mask ^ before) & ~kReserved) != 0) update_host_mask(signals);
  return true;
}

// The first process of a PID namespace is spared.
void die_of_sent(const siginfo_t& info) {
  if (sys(SYS_getpid) != 1) die_of(info);
}

void deliver_held(Thread& thread, SignalState& signals) {
  const siginfo_t& info = signals.held;
  // A fault's handler may have blocked it since, or another thread taken its handler away.
  const bool blocked = (signals.mask & set_of(info.si_signo)) != 0;
  const SignalAction action = blocked ? SignalAction{} : take_action(*signals.actions, info.si_signo);
  if (action.has_handler()) {
    run_handler(thread, info, action, false);
  } else if (!blocked && action.handler == SignalAction::kDefault &&
             (set_of(info.si_signo) & coredump::kSignals) != 0) {
    // See catch_core_signals.
    die_of_sent(info);
  } else {
    requeue(info);
  }
  signals.holding = false;
}

void deliver_deferred(Thread& thread, SignalState& signals, int signal) {
  const siginfo_t info = take_deferred(signals, signal);
  const SignalAction action = take_action(*signals.actions, signal);
  if (action.handler == SignalAction::kDefault) die_of_sent(info);
  if (action.has_handler()) run_handler(thread, info, action, false);
}

void record(SignalState& signals, const siginfo_t& info, ucontext_t& context) {
  const SignalSet signal = set_of(info.si_signo);
  if ((signal & kReserved) == 0) {
    signals.held = info;
    signals.holding = true;
    context.uc_sigmask.__val[0] |= ~kReserved;
  } else {
    defer(signals, info);
  }
}

void interrupt(Thread& thread, ucontext_t& context) {
  auto& pc = context.uc_mcontext.pc;
  thread.signal_pending = 1;
  if (Range{to_address(transom_host_call_check), to_address(transom_host_call_done)}.contains(pc))
    pc = to_address(transom_host_call_restart);
  runtime::interrupt(context);
}

[[gnu::cold]] void run_errands(Thread& thread) {
  const uint32_t errands = thread_data(thread).errands.exchange(0);
  if ((errands & kJoinDump) != 0) coredump::join_dump(thread);
  if ((errands & kServeTracees) != 0) ptrace::serve_tracees();
  if ((errands & kVisitTracer) != 0) ptrace::visit_tracer(thread);
}

// qemu-user reads a signal's action again as it builds the frame. If another thread has set SIG_IGN or SIG_DFL
// in between, it calls that as the handler.
bool is_lost_handler(const Thread& thread, const mcontext_t& machine) {
  return machine.pc <= SignalAction::kIgnore && thread.signal_stack.contains(machine.sp);
}

}  // namespace

void force_signal(Thread& thread, const siginfo_t& info) {
  siginfo_t given = info;
  if (!force(thread, given, false)) die_of(given);
}

void handle_host_signal(int signal, siginfo_t* info, void* context) {
  auto& interrupted = *static_cast<ucontext_t*>(context);
  auto& pc = interrupted.uc_mcontext.pc;
  Thread& thread = runtime::current_thread();
  if (is_lost_handler(thread, interrupted.uc_mcontext)) {
    pc = to_address(handle_host_signal);
    return;
  }
  // A guest may queue a signal to itself that claims to come from a fault.
  const bool sent = info->si_code <= 0 || pc == to_address(transom_host_call_done) ||
                    (signal == SIGBUS && info->si_code == BUS_MCEERR_AO);
  if ((set_of(signal) & kReserved) != 0 && !sent) {
    // The tracer has gone.
    if (pc == to_address(transom_tracer_trap)) return static_cast<void>(pc += sizeof(uint32_t));
    return runtime::handle_fault(*info, interrupted);
  }
  if (runtime::is_from(*info, runtime::Sender::kTracer)) {
    thread_data(thread).errands |= kVisitTracer;
    interrupted.uc_sigmask.__val[0] |= ~kReserved;
  }
  if (!runtime::is_summons(*info)) record(thread_data(thread).signals, *info, interrupted);
  if (signal == SIGCHLD && ptrace::has_tracees) thread_data(thread).errands |= kServeTracees;
  interrupt(thread, interrupted);
}

void handle_child_signal(int /*signal*/, siginfo_t* /*info*/, void* context) {
  Thread& thread = runtime::current_thread();
  if (thread_data(thread).trace.awaits_any_tracee) return;
  thread_data(thread).errands |= kServeTracees;
  interrupt(thread, *static_cast<ucontext_t*>(context));
}

void start_process(Thread& thread, std::optional<SignalSet> mask) {
  SignalState& signals = thread_data(thread).signals;
  install_host_stack(thread);
  signals.actions = start_actions();
  if (mask && (*mask & kReserved) == 0) {
    signals.mask = *mask;
  } else {
    sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &kReserved, &signals.mask, sizeof kReserved);
  }
  catch_core_signals(*signals.actions);
}

void start_thread_signals(Thread& thread) {
  // A vfork child inherits the setting.
  if (!thread.borrows_memory) install_host_stack(thread);
  // The parent may have been holding a signal, with all others blocked. Most libraries block them anyway.
  const SignalState& signals = thread_data(thread).signals;
  if ((signals.mask | kReserved | kUnblockable) != kAllSignals) update_host_mask(signals);
}

bool woken_for_nothing(Thread& thread) {
  SignalState& signals = thread_data(thread).signals;
  if (thread.signal_pending == 0 || signals.holding) return false;
  for (SignalSet ready = signals.deferred & ~signals.mask; ready != 0; ready &= ready - 1) {
    if (action_of(*signals.actions, first_of(ready)).handler != SignalAction::kIgnore) return false;
  }
  return true;
}

void deliver_signals(Thread& thread) {
  ThreadData& data = thread_data(thread);
  SignalState& signals = data.signals;
  do {
    thread.signal_pending = 0;
    if (signals.holding) deliver_held(thread, signals);
    while (const SignalSet ready = signals.deferred & ~signals.mask) {
      deliver_deferred(thread, signals, first_of(ready));
    }
    if (data.errands.load(std::memory_order_relaxed) != 0) {
      run_errands(thread);
      // A tracer may have let a signal through.
      thread.signal_pending = 1;
      continue;
    }
    if (data.trace.call >= 0) ptrace::settle_call(thread, nullptr);
    if (std::exchange(signals.mask_is_temporary, false)) {
      signals.mask = signals.lasting_mask;
      release_deferred(thread, signals.mask);
    }
  } while (!update_host_mask(signals));
  if (signals.has_deferred_anew) announce_deferred(thread);
}

void raise_fault(Thread& thread, const runtime::GuestFault& fault) {
  if (kVsyscallPage.contains(thread.registers.rip) && fault.signal == SIGSEGV && emulate_vsyscall(thread))
    return;
  note_fault(fault, thread.registers.rip);
  SignalState& signals = thread_data(thread).signals;
  signals.trap_number = fault.trap_number;
  signals.error_code = fault.error_code;
  if (fault.trap_number == runtime::kPageFaultTrap) signals.fault_address = fault.address;
  siginfo_t info = {};
  info.si_signo = fault.signal;
  info.si_code = fault.code;
  info.si_addr = to_pointer(fault.address);
  const bool is_past_instruction = fault.trap_number == kDebugTrap || fault.trap_number == kBreakpointTrap ||
                                   fault.trap_number == kOverflowTrap;
  if (force(thread, info, !is_past_instruction)) return;
  explain_death();
  die_of(info);
}

long return_from_handler(std::optional<SignalSet> mask, FunctionRef<bool()> pop) {
  Thread& thread = runtime::current_thread();
  if (mask && !set_mask(thread, *mask)) return kRestart;
  if (!mask || !pop()) punish_bad_frame(thread);
  return kNoResult;
}

}  // namespace transom::os
