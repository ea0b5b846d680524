#include "loader/linux/user_dispatch.h"

#include <linux/prctl.h>

#include "loader/linux/interception.h"
#include "loader/linux/signals.h"
#include "loader/linux/vdso.h"

namespace transom::os {

long set_user_dispatch(uint64_t mode, uint64_t start, uint64_t size, uint64_t selector) {
  ThreadData& data = thread_data();
  if (mode == PR_SYS_DISPATCH_OFF && (start | size | selector) == 0) {
    data.interceptors &= ~kUserDispatch;
    return 0;
  }
  if (mode != PR_SYS_DISPATCH_ON || (start != 0 && start + size <= start)) return -EINVAL;
  if (selector >= kGuestAddressLimit) return -EFAULT;
  data.user_dispatch = {start, size, selector};
  data.interceptors |= kUserDispatch;
  return 0;
}

bool dispatches_to_user(runtime::Thread& thread) {
  constexpr int kUserDispatchCode = 2;  // SYS_USER_DISPATCH
  const UserDispatch& setting = thread_data(thread).user_dispatch;
  if (thread.registers.rip - setting.exempt_start < setting.exempt_size) return false;
  if (is_vdso_sigreturn(thread.registers.rip)) return false;
  if (setting.selector != 0) {
    const auto state = read_guest<uint8_t>(setting.selector);
    if (!state) die_of(SIGSEGV);
    if (*state == SYSCALL_DISPATCH_FILTER_ALLOW) return false;
    if (*state != SYSCALL_DISPATCH_FILTER_BLOCK) die_of(SIGSYS);
  }
  force_signal(thread, roll_back_call(thread, kUserDispatchCode, 0, thread.registers.rip));
  return true;
}

}  // namespace transom::os
