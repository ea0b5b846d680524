#include "loader/linux/i386/signal_info.h"

#include "loader/linux/i386/layout.h"

namespace transom::os::i386 {
namespace {

// Which member of the union is in use.
Layout layout_of_details(int signal, int code) {
  if (code == SI_SIGIO) return kPollDetails;
  if (code <= SI_USER || code >= SI_KERNEL) return kSenderDetails;
  switch (signal) {
    case SIGILL:
    case SIGFPE:
    case SIGSEGV:
    case SIGBUS:
    case SIGTRAP: return kFaultDetails;
    case SIGCHLD: return kChildDetails;
    case SIGSYS: return kCallDetails;
    default: return code <= POLL_HUP ? kPollDetails : kSenderDetails;
  }
}

}  // namespace

SignalInfo narrow_info(const siginfo_t& wide) {
  SignalInfo info = {wide.si_signo, wide.si_errno, wide.si_code, {}};
  narrow(layout_of_details(info.signal, info.code), &wide._sifields, info.details);
  return info;
}

siginfo_t widen_info(const SignalInfo& given) {
  siginfo_t info = {};
  info.si_signo = given.signal;
  info.si_errno = given.error;
  info.si_code = given.code;
  widen(layout_of_details(given.signal, given.code), given.details, &info._sifields);
  return info;
}

}  // namespace transom::os::i386
