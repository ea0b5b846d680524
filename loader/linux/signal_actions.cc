// The guest's signal handlers, and what the host is told in their place.
#include "loader/base/heap.h"
#include "loader/base/message.h"
#include "loader/base/syscall.h"
#include "loader/linux/calls.h"
#include "loader/linux/coredump/core_dump.h"
#include "loader/linux/i386/robust_list.h"
#include "loader/linux/signals.h"
#include "loader/runtime/pause.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

constexpr uint64_t kExposeTagBits = 0x800;
constexpr uint64_t kKnownFlags = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART |
                                 SA_NODEFER | uint64_t{SA_RESETHAND} | kExposeTagBits |
                                 SignalAction::kHasRestorer;
// What these ask for is done by the host's kernel.
constexpr uint64_t kHostFlags = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_RESTART;

constinit SignalActions first_actions = {.table = {},
                                         .users = 0};  // all zeros, so it takes no room in the file

long host_sigaction(int signal, const SignalAction* action, SignalAction* old = nullptr) {
  return sys(SYS_rt_sigaction, signal, action, old, sizeof(SignalSet));
}

SignalAction host_action(const ActionTable& table, int signal, const SignalAction& guest) {
  const uint64_t flags = guest.flags & kHostFlags;
  const bool reserved = (set_of(signal) & kReserved) != 0;
  const bool caught = guest.handler == SignalAction::kDefault && (table.caught & set_of(signal)) != 0;
  const uint64_t handler = to_address(caught && signal == SIGCHLD ? handle_child_signal : handle_host_signal);
  // The frame's flags and the mask do not depend on the handler: see is_lost_handler.
  return {.handler = guest.has_handler() || reserved || caught ? handler : guest.handler,
          .flags =
              SA_SIGINFO | SA_ONSTACK | flags | (caught || (reserved && !guest.has_handler()) ? SA_RESTART : 0),
          .mask = reserved ? kAllSignals : ~(set_of(SIGSEGV) | set_of(SIGBUS))};
}

// Returns the action that the signal had.
SignalAction exchange(ActionTable& table, int signal, const SignalAction* wanted) {
  SignalAction& slot = table.actions[signal - 1];
  const bool known = (table.known & set_of(signal)) != 0;
  const SignalAction host = wanted != nullptr ? host_action(table, signal, *wanted) : SignalAction{};
  // Even an unchanged SIG_IGN or SIG_DFL must reach the kernel, which discards pending signals for it.
  const bool changes = wanted != nullptr && !(slot.has_handler() && wanted->has_handler() &&
                                              host_action(table, signal, slot).flags == host.flags);
  if (changes || !known) {
    SignalAction inherited;
    host_sigaction(signal, changes ? &host : nullptr, known ? nullptr : &inherited);
    if (!known) slot.handler = inherited.handler;
    table.known |= set_of(signal);
  }
  return wanted != nullptr ? std::exchange(slot, *wanted) : slot;
}

void catch_defaults(SignalActions& actions, SignalSet signals, bool catches) {
  const auto table = actions.table.lock();
  const SignalSet changed = signals & (catches ? ~table->caught : table->caught);
  table->caught ^= changed;
  for (SignalSet left = changed; left != 0; left &= left - 1) {
    const int signal = first_of(left);
    const SignalAction assumed = table->actions[signal - 1];
    if (assumed.handler != SignalAction::kDefault) continue;
    // This may be the first news of one that the process inherited as ignored.
    if (const SignalAction old = exchange(*table, signal, &assumed); old.handler != assumed.handler)
      exchange(*table, signal, &old);
  }
}

}  // namespace

SignalActions* start_actions() {
  first_actions.users = 2;  // so that it is never released
  const auto table = first_actions.table.lock();
  for (const int signal : {SIGTRAP, SIGBUS, SIGSEGV}) {
    const SignalAction host = host_action(*table, signal, {});
    SignalAction inherited;
    host_sigaction(signal, &host, &inherited);
    table->actions[signal - 1].handler = inherited.handler;
  }
  table->known = kReserved;
  return &first_actions;
}

SignalActions* inherit_actions(SignalActions& actions, bool shared) {
  if (shared) {
    ++actions.users;
    return &actions;
  }
  auto* copy = create<SignalActions>();
  const auto from = actions.table.lock();
  const auto to = copy->table.lock();
  *to = *from;
  return copy;
}

void release_actions(SignalActions* actions) {
  if (--actions->users == 0) destroy(actions);
}

void clear_handlers(SignalActions& actions) {
  const auto table = actions.table.lock();
  for (SignalSet left = table->known; left != 0; left &= left - 1) {
    const SignalAction& action = table->actions[first_of(left) - 1];
    const SignalAction cleared = {action.has_handler() ? SignalAction::kDefault : action.handler};
    if (action.has_handler() || action.flags != 0) exchange(*table, first_of(left), &cleared);
  }
}

SignalAction action_of(SignalActions& actions, int signal) {
  const auto table = actions.table.lock();
  return exchange(*table, signal, nullptr);
}

SignalAction take_action(SignalActions& actions, int signal) {
  const auto table = actions.table.lock();
  const SignalAction action = exchange(*table, signal, nullptr);
  if (action.has_handler() && (action.flags & uint64_t{SA_RESETHAND}) != 0) {
    SignalAction reset = action;
    reset.handler = SignalAction::kDefault;
    exchange(*table, signal, &reset);
  }
  return action;
}

void expose_ignored(SignalActions& actions, bool exposed) {
  const auto table = actions.table.lock();
  for (const int signal : {SIGTRAP, SIGBUS, SIGSEGV}) {
    const SignalAction& guest = table->actions[signal - 1];
    if (guest.handler != SignalAction::kIgnore) continue;
    const SignalAction host =
        exposed ? SignalAction{SignalAction::kIgnore} : host_action(*table, signal, guest);
    host_sigaction(signal, &host);
  }
}

void catch_core_signals(SignalActions& actions) {
  if (coredump::size_limit() != 0) catch_defaults(actions, coredump::kSignals & ~kReserved, true);
}

void catch_child_signal(SignalActions& actions, bool catches) {
  catch_defaults(actions, set_of(SIGCHLD), catches);
}

void die_of(int signal) {
  siginfo_t info = {};
  info.si_signo = signal;
  info.si_code = SI_KERNEL;
  die_of(info);
}

void die_of(const siginfo_t& info) {
  const int signal = info.si_signo;
  if (thread_data().i386_robust_list != 0) i386::release_robust_futexes();
  runtime::before_exit();
  if ((set_of(signal) & coredump::kSignals) != 0) coredump::dump(runtime::current_thread(), info);
  const SignalAction fatal;
  host_sigaction(signal, &fatal);
  const SignalSet others = ~set_of(signal);
  sys(SYS_rt_sigprocmask, SIG_SETMASK, &others, nullptr, sizeof others);
  // A tracer has been told already.
  requeue(runtime::loaders_own_signal(signal, runtime::Sender::kOwnProcess));
  // The first process of a pid namespace cannot signal itself to death, but a fault still ends it.
  if (signal == SIGSEGV) asm volatile("ldr wzr, [%0]" ::"r"(uint64_t{0}));
  if (signal == SIGBUS) asm volatile("br %0" ::"r"(to_address(handle_host_signal) + 1));
  if (signal == SIGILL) asm volatile("udf #0");
  if (signal == SIGTRAP) asm volatile("brk #0");
  exit_process(128 + signal);
}

long sys_rt_sigaction(int signal, Address action, Address old_action, uint64_t mask_size) {
  if (mask_size != sizeof(SignalSet)) return -EINVAL;
  SignalAction wanted;
  if (action != 0 && !copy_from_guest(&wanted, action, sizeof wanted)) return -EFAULT;
  if (signal < 1 || signal > kSignalCount || (action != 0 && (set_of(signal) & kUnblockable) != 0))
    return -EINVAL;
  wanted.flags = (wanted.flags & kKnownFlags) | (thread_data().is_i386_call ? SignalAction::kForI386 : 0);
  wanted.mask &= ~kUnblockable;
  SignalState& signals = thread_data().signals;
  SignalAction old;
  {
    const auto table = signals.actions->table.lock();
    old = exchange(*table, signal, action != 0 ? &wanted : nullptr);
  }
  if (wanted.handler == SignalAction::kIgnore) signals.deferred &= ~set_of(signal);
  old.flags &= kKnownFlags;
  return old_action == 0 || write_guest(old_action, old) ? 0 : -EFAULT;
}

}  // namespace transom::os
