// Where the kernel writes in the guest's memory. Such a write must not meet write protection (see
// code/generated.h) or a stack that has yet to grow: by then the call may have had its effect, so it cannot be
// made again.
//
// A thread sets ThreadData::in_call, and then clears the way if anything may be in it. One that wants to
// protect a page first works out, from the registers of each thread that is in a call, what that call may
// write.
#pragma once

#include "loader/linux/syscall_table.h"

namespace transom::os {

// Before a call, if memory::hinders_kernel().
void clear_way_for_kernel(uint32_t number, const Arguments& words);

// Before the loader forgets the calling thread, whose id and robust futexes the kernel will write after that.
void prepare_for_exit_writes();

}  // namespace transom::os
