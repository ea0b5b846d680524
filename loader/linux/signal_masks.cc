// The guest's signal mask, and the reserved signals that wait behind it.
#include "loader/linux/calls.h"
#include "loader/linux/deferred_signals.h"
#include "loader/linux/host_call.h"
#include "loader/linux/signals.h"

namespace transom::os {
namespace {

bool set_host_mask(SignalSet mask) {
  mask &= ~kReserved;
  return host_call(SYS_rt_sigprocmask, SIG_SETMASK, &mask, nullptr, sizeof mask) != kRestart;
}

}  // namespace

bool update_host_mask(const SignalState& signals) { return set_host_mask(signals.mask); }

bool set_mask(runtime::Thread& thread, SignalSet mask) {
  SignalState& signals = thread_data(thread).signals;
  mask &= ~kUnblockable;
  if (((mask ^ signals.mask) & ~kReserved) != 0 && !set_host_mask(mask)) return false;
  signals.mask = mask;
  release_deferred(thread, mask);
  return true;
}

siginfo_t& deferred_slot(SignalState& signals, int signal) {
  return signals.deferred_info[signal == SIGTRAP ? 0 : signal == SIGBUS ? 1 : 2];
}

void defer(SignalState& signals, const siginfo_t& info) {
  if ((signals.deferred & set_of(info.si_signo)) != 0) return;
  deferred_slot(signals, info.si_signo) = info;
  signals.deferred |= set_of(info.si_signo);
  signals.has_deferred_anew = true;
}

siginfo_t take_deferred(SignalState& signals, int signal) {
  const siginfo_t info = deferred_slot(signals, signal);
  signals.deferred &= ~set_of(signal);
  return info;
}

void requeue(const siginfo_t& info) {
  sys(SYS_rt_tgsigqueueinfo, sys(SYS_getpid), sys(SYS_gettid), info.si_signo, &info);
}

bool release_deferred(runtime::Thread& thread, SignalSet mask) {
  if ((thread_data(thread).signals.deferred.load(std::memory_order_relaxed) & ~mask) == 0) return false;
  thread.signal_pending = 1;
  return true;
}

void deliver_under(runtime::Thread& thread, SignalSet mask) {
  if (thread.signal_pending == 0) return;
  SignalState& signals = thread_data(thread).signals;
  signals.lasting_mask = std::exchange(signals.mask, mask & ~kUnblockable);
  signals.mask_is_temporary = true;
}

SignalHandover::SignalHandover(SignalState& signals) : signals_(signals) {
  expose_ignored(*signals.actions, true);
  const SignalSet blocked = signals.mask & kReserved;
  if (blocked == 0) return;
  sys(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, nullptr, sizeof blocked);
  while (const SignalSet waiting = signals.deferred & blocked)
    requeue(take_deferred(signals, first_of(waiting)));
}

SignalHandover::~SignalHandover() {
  expose_ignored(*signals_.actions, false);
  if ((signals_.mask & kReserved) != 0)
    sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &kReserved, nullptr, sizeof kReserved);
}

long sys_rt_sigprocmask(int how, Address mask, Address old_mask, uint64_t mask_size) {
  if (mask_size != sizeof(SignalSet)) return -EINVAL;
  runtime::Thread& thread = runtime::current_thread();
  const SignalSet old = thread_data(thread).signals.mask;
  if (mask != 0) {
    const auto given = read_guest<SignalSet>(mask);
    if (!given) return -EFAULT;
    if (how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK) return -EINVAL;
    if (!set_mask(thread, how == SIG_BLOCK ? old | *given : how == SIG_UNBLOCK ? old & ~*given : *given)) {
      return kRestart;
    }
  }
  return old_mask == 0 || write_guest(old_mask, old) ? 0 : -EFAULT;
}

long sys_rt_sigpending(Address mask, uint64_t mask_size) {
  if (mask_size > sizeof(SignalSet)) return -EINVAL;
  const SignalState& signals = thread_data().signals;
  SignalSet pending = 0;
  if (const long error = host_call(SYS_rt_sigpending, &pending, sizeof pending)) return error;
  pending = (pending | signals.deferred) & signals.mask;
  return copy_to_guest(mask, &pending, mask_size) ? 0 : -EFAULT;
}

long sys_rt_sigsuspend(Address mask, uint64_t mask_size) {
  return wait_under_mask(mask, mask_size, [&](const SignalSet* host_mask) {
    return host_call(SYS_rt_sigsuspend, host_mask, mask_size);
  });
}

long sys_rt_sigtimedwait(Address mask, Address info, Address timeout, uint64_t mask_size) {
  SignalState& signals = thread_data().signals;
  if (signals.deferred != 0 && mask_size == sizeof(SignalSet)) {
    if (const SignalSet ready = read_guest<SignalSet>(mask).value_or(0) & signals.deferred) {
      const siginfo_t taken = take_deferred(signals, first_of(ready));
      return info == 0 || write_guest(info, taken) ? taken.si_signo : -EFAULT;
    }
  }
  return showing_deferred(nullptr, [&](const SignalSet* /*unused*/) {
    return host_call(SYS_rt_sigtimedwait, mask, info, timeout, mask_size);
  });
}

}  // namespace transom::os
