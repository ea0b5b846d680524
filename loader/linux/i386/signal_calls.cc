// The calls that pass a siginfo, and those from before there were more than 32 signals.
#include "loader/linux/i386/calls.h"
#include "loader/linux/i386/conversion.h"
#include "loader/linux/i386/signal_info.h"
#include "loader/linux/signals.h"

namespace transom::os::i386 {
namespace {

struct OldAction {
  uint32_t handler;
  uint32_t mask;
  uint32_t flags;
  uint32_t restorer;
};

// Runs send(info). The kernel puts `signal` in what it sends.
template <typename Send>
long with_info(int signal, Address address, Send send) {
  std::optional<SignalInfo> given = read_guest<SignalInfo>(address);
  if (!given) return -EFAULT;
  given->signal = signal;
  const siginfo_t info = widen_info(*given);
  return send(&info);
}

SignalSet current_mask() { return thread_data().signals.mask; }

long change_mask(int how, SignalSet mask) { return wide("rt_sigprocmask", how, &mask, nullptr, sizeof mask); }

}  // namespace

long sys_signal(int signal, uint32_t handler) {
  const SignalAction action = {.handler = handler, .flags = uint64_t{SA_RESETHAND} | SA_NODEFER};
  SignalAction old;
  const long error = wide("rt_sigaction", signal, &action, &old, sizeof(SignalSet));
  return error != 0 ? error : static_cast<long>(old.handler);
}

long sys_sigaction(int signal, Address action, Address old_action) {
  const std::optional<OldAction> given = action != 0 ? read_guest<OldAction>(action) : OldAction{};
  if (!given) return -EFAULT;
  const SignalAction wanted = {given->handler, given->flags, given->restorer, given->mask};
  SignalAction old;
  const long result = wide("rt_sigaction", signal, action != 0 ? &wanted : nullptr, &old, sizeof(SignalSet));
  const auto low = [](uint64_t word) { return static_cast<uint32_t>(word); };
  if (old_action == 0) return result;
  return answer(result, old_action,
                OldAction{low(old.handler), low(old.mask), low(old.flags), low(old.restorer)});
}

long sys_sigprocmask(int how, Address mask, Address old_mask) {
  const SignalSet old = current_mask();
  if (mask != 0) {
    const std::optional<uint32_t> given = read_guest<uint32_t>(mask);
    if (!given) return -EFAULT;
    const SignalSet kept = how == SIG_SETMASK ? old & ~SignalSet{UINT32_MAX} : 0;
    if (const long error = change_mask(how, kept | *given)) return error;
  }
  return old_mask == 0 ? 0 : answer(0, old_mask, static_cast<uint32_t>(old));
}

long sys_sgetmask() { return static_cast<uint32_t>(current_mask()); }

long sys_ssetmask(int mask) {
  const long old = sys_sgetmask();
  const long error = change_mask(SIG_SETMASK, mask);
  return error != 0 ? error : old;
}

long sys_sigpending(Address mask) { return wide("rt_sigpending", mask, sizeof(uint32_t)); }

long sys_sigsuspend(int /*unused*/, int /*unused*/, uint32_t mask) {
  const SignalSet whole = mask;
  return wide("rt_sigsuspend", &whole, sizeof whole);
}

long sys_rt_sigtimedwait(Address mask, Address info, Address timeout, uint32_t mask_size) {
  siginfo_t taken = {};
  const long result = wide("rt_sigtimedwait", mask, &taken, timeout, mask_size);
  return info == 0 ? result : answer(result, info, narrow_info(taken));
}

long sys_rt_sigqueueinfo(int process, int signal, Address info) {
  return with_info(signal, info, [&](auto* copy) { return wide("rt_sigqueueinfo", process, signal, copy); });
}

long sys_rt_tgsigqueueinfo(int process, int thread, int signal, Address info) {
  return with_info(signal, info,
                   [&](auto* copy) { return wide("rt_tgsigqueueinfo", process, thread, signal, copy); });
}

long sys_pidfd_send_signal(int fd, int signal, Address info, uint32_t flags) {
  const auto send = [&](const siginfo_t* copy) { return wide("pidfd_send_signal", fd, signal, copy, flags); };
  if (info == 0) return send(nullptr);
  return with_info(read_guest<int>(info).value_or(0), info, send);
}

long sys_waitid(int kind, int id, Address info, int options, Address usage) {
  constexpr size_t kUpToStatus = offsetof(SignalInfo, details[3]);
  siginfo_t found = {};
  const long result = wide("waitid", kind, id, &found, options, usage);
  const SignalInfo given = narrow_info(found);
  return result < 0 || info == 0 || copy_to_guest(info, &given, kUpToStatus) ? result : -EFAULT;
}

}  // namespace transom::os::i386
