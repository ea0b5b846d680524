#include "loader/linux/ptrace/tracee.h"

#include <linux/ptrace.h>
#include <linux/sched.h>

#include <tuple>

#include "loader/base/big_storage.h"
#include "loader/linux/calls.h"
#include "loader/linux/host_call.h"
#include "loader/linux/i386/syscall_table.h"
#include "loader/linux/ptrace/protocol.h"
#include "loader/linux/signal_frame.h"
#include "loader/linux/syscall_table.h"

namespace transom::os::ptrace {

TRANSOM_SPARE_STORAGE constinit WrittenPages written_pages = {};

namespace {

using runtime::Thread;

constexpr uint64_t kSyscallInstructionSize = 2;

bool steps(Resumption how) { return how == Resumption::kStep || how == Resumption::kEmulateAndStep; }

bool wants_event(const Orders& orders, int event) { return (orders.options & 1U << event) != 0; }

void follow(Thread& thread, const Orders* orders) {
  ThreadData& data = thread_data(thread);
  data.trace.orders = orders != nullptr ? *orders : Orders{};
  if (orders != nullptr) {
    data.interceptors |= kTracer;
  } else {
    data.interceptors &= ~kTracer;
  }
  thread.is_stepped = steps(data.trace.orders.how);
}

void forget_written_pages() {
  if (written_pages.added == written_pages.taken) return;
  // A tracer adds no page that is still listed, so none may be translated again until it is off the list.
  const code::LockedMemory memory(code::process_memory);
  for (uint64_t next = written_pages.taken; next != written_pages.added; written_pages.taken = ++next) {
    const Range pages = written_pages.ring[next % WrittenPages::kCapacity];
    const bool was_overwritten = written_pages.added - next >= WrittenPages::kCapacity;
    if (was_overwritten) next = written_pages.added - 1;
    memory->forget(was_overwritten ? Range{0, kGuestAddressLimit} : pages);
  }
}

void take_answer(Thread& thread, const StopRecord& record) {
  ThreadData& data = thread_data(thread);
  const Mailbox& mailbox = record.mailbox;
  set_general_registers(thread, mailbox.registers);
  data.trace.call = mailbox.registers.call;
  // The tracer has checked them.
  if (mailbox.vectors_changed) std::ignore = write_vector_state(thread, record.vectors, abi::kAllComponents);
  // If this is refused, deliver_signals is about to run.
  if (mailbox.mask != data.signals.mask && !set_mask(thread, mailbox.mask)) data.signals.mask = mailbox.mask;
  follow(thread, mailbox.stays_traced ? &mailbox.orders : nullptr);
  if (mailbox.comes_again) send_on_errand(thread, kVisitTracer);
  forget_written_pages();
}

// Returns whether the tracer has let the signal of a fault through.
bool stop(Thread& thread, Reason reason, int status, uint32_t message = 0, siginfo_t* fault = nullptr,
          uint64_t added_flags = 0) {
  ThreadData& data = thread_data(thread);
  StopRecord record;
  Mailbox& mailbox = record.mailbox = {};
  mailbox.registers = general_registers(thread, data.trace.call);
  mailbox.registers.rflags |= added_flags;
  mailbox.mask = data.signals.mask;
  mailbox.orders = data.trace.orders;
  mailbox.message = message;
  mailbox.status = status;
  mailbox.reason = reason;
  mailbox.holds_signal = data.signals.holding;
  mailbox.magic = Mailbox::kMagic;
  if (fault != nullptr) {
    mailbox.info = pack(*fault);
    mailbox.signal = status;
  }
  read_vector_state(thread, record.vectors);

  transom_stop_for_tracer(record);

  take_answer(thread, record);
  if (mailbox.signal == 0) return false;
  if (fault != nullptr && mailbox.signal == status) {
    *fault = unpack(mailbox.info);
    return true;
  }
  defer(data.signals, unpack(mailbox.info));
  thread.signal_pending = 1;
  return false;
}

// For a stop between a call's entry and its exit.
void stop_within_call(Thread& thread, Reason reason, int status, uint32_t message) {
  ThreadData& data = thread_data(thread);
  data.trace.call = data.call_number;
  stop(thread, reason, status, message);
  data.call_number = std::exchange(data.trace.call, -1);
}

int status_of_call(const Orders& orders) {
  return SIGTRAP | ((orders.options & PTRACE_O_TRACESYSGOOD) != 0 ? 0x80 : 0);
}

void report_call_exit(Thread& thread) {
  const Orders& orders = thread_data(thread).trace.orders;
  if (orders.how == Resumption::kSystemCall)
    stop(thread, Reason::kCallExit, status_of_call(orders), PTRACE_EVENTMSG_SYSCALL_EXIT);
}

int64_t restart_number(Thread& thread) {
  return thread_data(thread).is_i386_call ? i386::number_of("restart_syscall") : number_of("restart_syscall");
}

// Gives the result as x86-64 Linux has it when the call ends.
long take_result(Thread& thread, long result) {
  ThreadData& data = thread_data(thread);
  const bool is_woken = result == -EINTR && woken_for_nothing(thread);
  if (result != kRestart && !is_woken && !is_diverted(result)) return result;
  data.trace.call = static_cast<int64_t>(thread.registers.gpr[abi::kRax]);
  thread.signal_pending = 1;
  if (!is_diverted(result)) return is_woken ? kRestartIfUnhandled : kRestartAlways;
  send_on_errand(thread, kVisitTracer);
  if (data.trace.call != restart_number(thread)) data.trace.call_to_restart = data.trace.call;
  return result - kDiversion;
}

int event_of_clone(uint64_t flags) {
  return (flags & CLONE_VFORK) != 0     ? PTRACE_EVENT_VFORK
         : (flags & CSIGNAL) != SIGCHLD ? PTRACE_EVENT_CLONE
                                        : PTRACE_EVENT_FORK;
}

bool reports_clone(const ThreadData& data, uint64_t flags) {
  return (flags & CLONE_UNTRACED) == 0 && wants_event(data.trace.orders, event_of_clone(flags));
}

}  // namespace

long trace_me(Thread& thread) {
  ThreadData& data = thread_data(thread);
  if (std::exchange(data.trace.owes_traceme, true)) return -EPERM;
  return data.freed_by_parent && !is_traced(data) ? 0 : pay_traceme(thread);
}

long pay_traceme(Thread& thread) {
  const long result = sys(SYS_ptrace, PTRACE_TRACEME);
  constexpr Orders kNone = {};
  if (result == 0) follow(thread, &kNone);
  thread_data(thread).trace.owes_traceme = false;
  return result;
}

void visit_tracer(Thread& thread) { stop(thread, Reason::kFetched, 0); }

bool stop_at_call_entry(Thread& thread) {
  const Orders& orders = thread_data(thread).trace.orders;
  const Resumption how = orders.how;
  if (how == Resumption::kContinue || how == Resumption::kStep) return true;
  stop_within_call(thread, Reason::kCallEntry, status_of_call(orders), PTRACE_EVENTMSG_SYSCALL_ENTRY);
  if (how == Resumption::kSystemCall) return true;
  // So that the thread leaves the loader by the way that can step.
  thread.signal_pending = 1;
  return false;
}

bool stop_for_seccomp(Thread& thread, uint16_t data) {
  if (!wants_event(thread_data(thread).trace.orders, PTRACE_EVENT_SECCOMP)) return false;
  stop_within_call(thread, Reason::kEvent, status_of_event(PTRACE_EVENT_SECCOMP), data);
  return true;
}

void stop_at_call_exit(Thread& thread) {
  ThreadData& data = thread_data(thread);
  if (!is_traced(data)) return;
  data.trace.call = data.call_number;
  report_call_exit(thread);
}

void finish_traced_call(Thread& thread, long result) {
  ThreadData& data = thread_data(thread);
  TraceState& trace = data.trace;
  trace.call = result == kNoResult ? -1 : data.call_number;
  if (result != kNoResult) thread.registers.gpr[abi::kRax] = take_result(thread, result);
  // At a stop inside the host's call, the tracer writes its orders straight into this memory.
  thread.is_stepped = steps(trace.orders.how);
  if (trace.orders.how == Resumption::kStep) {
    runtime::raise_step_trap(thread, TRAP_BRKPT);
  } else {
    report_call_exit(thread);
  }
  // Only deliver_signals restarts a call.
  if (thread.signal_pending == 0) trace.call = -1;
  // The quick way back from a handler is by a trap, which would wait for the tracer.
  if (result == kNoResult || thread.single_steps()) runtime::resume(thread);
}

void settle_call(Thread& thread, const SignalAction* handler) {
  const int64_t call = std::exchange(thread_data(thread).trace.call, -1);
  uint64_t& rax = thread.registers.gpr[abi::kRax];
  const long result = thread_data(thread).is_i386_call ? static_cast<int32_t>(rax) : static_cast<long>(rax);
  if (call < 0 || !is_restart_code(result)) return;
  if (handler != nullptr && result != kRestartAlways &&
      (result != kRestartIfAsked || (handler->flags & SA_RESTART) == 0)) {
    rax = -EINTR;
    return;
  }
  rax = result == kRestartFromBlock ? restart_number(thread) : call;
  thread.registers.rip -= kSyscallInstructionSize;
}

bool stop_for_fault(Thread& thread, siginfo_t& info, bool after_fault) {
  const bool is_let_through =
      stop(thread, Reason::kFault, info.si_signo, 0, &info, after_fault ? kResumeFlag : 0);
  // After calling a function in the thread, a debugger puts the interrupted call back.
  if (thread_data(thread).trace.call >= 0) thread.signal_pending = 1;
  return is_let_through;
}

void stop_in_handler(Thread& thread) { stop(thread, Reason::kEvent, SIGTRAP); }

void prepare_for_exit(Thread& thread) {
  if (wants_event(thread_data(thread).trace.orders, PTRACE_EVENT_EXIT))
    stop_within_call(thread, Reason::kEnding, 0, 0);
}

// The host's own options would catch the loader's threads and daemons too. It has no vforks.
uint64_t flag_for_child(const ThreadData& parent, uint64_t flags) {
  return reports_clone(parent, flags) && (flags & CLONE_VFORK) == 0 ? CLONE_PTRACE : 0;
}

void inherit_tracer(const ThreadData& parent, Thread& child, uint64_t flags) {
  Orders orders = parent.trace.orders;
  orders.how = Resumption::kContinue;
  const bool is_attached = (flags & CLONE_PTRACE) != 0 || reports_clone(parent, flags);
  // Its first stop finds it at the end of the parent's call.
  if (is_attached) thread_data(child).trace.call = parent.call_number;
  follow(child, is_attached ? &orders : nullptr);
}

// The tracer hears of a vfork from the host, since the parent sleeps in it.
long stop_after_clone(Thread& thread, uint64_t flags, long child) {
  if (child <= 0 || flag_for_child(thread_data(thread), flags) == 0) return child;
  thread.registers.gpr[abi::kRax] = -ENOSYS;
  stop_within_call(thread, Reason::kEvent, status_of_event(event_of_clone(flags)), child);
  return child;
}

}  // namespace transom::os::ptrace

namespace transom::os {

// The host forgets how far a call had got as soon as any handler of the loader's returns.
long sys_restart_syscall() {
  runtime::Thread& thread = runtime::current_thread();
  int64_t& call = thread_data(thread).trace.call_to_restart;
  const long result = host_call(SYS_restart_syscall);
  if (result == kRestart || ptrace::is_diverted(result)) return result;
  const bool is_forgotten =
      result == -EINTR && call >= 0 && (thread.signal_pending == 0 || woken_for_nothing(thread));
  if (is_forgotten) thread.registers.gpr[abi::kRax] = call;
  if (!is_forgotten) thread_data(thread).time_left.forget();
  call = -1;
  return is_forgotten ? kRestart : result;
}

}  // namespace transom::os
