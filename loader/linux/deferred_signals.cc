#include "loader/linux/deferred_signals.h"

#include <ctime>

#include "loader/base/syscall.h"
#include "loader/linux/arguments.h"
#include "loader/linux/siblings.h"
#include "loader/linux/signals.h"
#include "loader/linux/syscall_table.h"

namespace transom::os {
namespace {

using runtime::Thread;

bool could_take_signal(Thread& thread) {
  switch (call_under_way(thread).number) {
    case number_of("read"):
    case number_of("readv"):
    case number_of("poll"):
    case number_of("ppoll"):
    case number_of("select"):
    case number_of("pselect6"):
    case number_of("epoll_wait"):
    case number_of("epoll_pwait"):
    case number_of("epoll_pwait2"):
    case number_of("rt_sigtimedwait"): return true;
    default: return false;
  }
}

// The caller's own signals first, and then those that others hold for the whole process.
void for_each_deferred(const code::Readers& readers, FunctionRef<void(SignalState&, int)> visit) {
  const auto visit_thread = [&](Thread& thread) {
    SignalState& signals = thread_data(thread).signals;
    for (SignalSet left = signals.deferred; left != 0; left &= left - 1) {
      if (&thread == &runtime::current_thread() || deferred_slot(signals, first_of(left)).si_code != SI_TKILL)
        visit(signals, first_of(left));
    }
  };
  visit_thread(runtime::current_thread());
  for_each_sibling(readers, visit_thread);
}

SignalSet queue_copies() {
  const code::LockedMemory memory(code::process_memory);
  SignalSet queued = 0;
  for_each_deferred(memory->readers, [&](SignalState& holder, int signal) {
    const SignalSet one = set_of(signal);
    if ((thread_data().signals.mask & one & ~queued) == 0) return;
    queued |= one;
    sys(SYS_rt_sigprocmask, SIG_BLOCK, &one, nullptr, sizeof one);
    requeue(deferred_slot(holder, signal));
  });
  bool any = thread_data().signals.deferred != 0;
  runtime::for_each_other_thread(memory->readers,
                                 [&](Thread& other) { any = any || thread_data(other).signals.deferred != 0; });
  if (!any) set_watch(kDeferredSignals, false);
  return queued;
}

// A copy that is no longer there has been taken, and its original goes too.
void withdraw_copies(SignalSet queued) {
  SignalSet taken = queued;
  const timespec no_wait = {};
  for (long signal; (signal = sys(SYS_rt_sigtimedwait, &taken, nullptr, &no_wait, sizeof taken)) > 0;)
    taken &= ~set_of(static_cast<int>(signal));
  sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &queued, nullptr, sizeof queued);
  const code::LockedMemory memory(code::process_memory);
  for_each_deferred(memory->readers, [&](SignalState& holder, int signal) {
    if ((taken & set_of(signal)) != 0) holder.deferred &= ~set_of(signal);
    taken &= ~set_of(signal);
  });
}

}  // namespace

void announce_deferred(Thread& thread) {
  SignalState& signals = thread_data(thread).signals;
  signals.has_deferred_anew = false;
  if (signals.deferred == 0) return;
  const code::LockedMemory memory(code::process_memory);
  set_watch(kDeferredSignals, true);
  for_each_sibling(memory->readers, [](Thread& sibling) {
    if (thread_data(sibling).in_call && could_take_signal(sibling)) runtime::wake(sibling);
  });
}

long wait_among_deferred(const SignalSet* mask, HostWait wait) {
  const SignalSet queued = queue_copies();
  if (queued == 0) return wait(mask);
  const SignalSet wider = mask != nullptr ? *mask | queued : 0;
  const long result = wait(mask != nullptr ? &wider : nullptr);
  withdraw_copies(queued);
  return result;
}

}  // namespace transom::os
