#include "loader/base/lock.h"

#include <linux/futex.h>

#include "loader/base/syscall.h"

namespace transom {

void Mutex::wait() {
  while (state_.exchange(kWanted, std::memory_order_acquire) != kFree) {
    sys(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, kWanted);
  }
}

void Mutex::wake() { sys(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1); }

}  // namespace transom
