// PR_SET_SYSCALL_USER_DISPATCH, which turns a thread's calls into SIGSYS. The host's kernel takes no part.
#pragma once

#include "loader/linux/thread_data.h"

namespace transom::os {

long set_user_dispatch(uint64_t mode, uint64_t start, uint64_t size, uint64_t selector);

// Says whether the intercepted call has been handed to the guest's handler. It may end the process instead.
bool dispatches_to_user(runtime::Thread& thread);

}  // namespace transom::os
