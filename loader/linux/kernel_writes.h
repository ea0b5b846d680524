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

// For what the kernel will write at some time after a call: a buffer, an iovec array's, or a msghdr's.
void lend_buffer(uint64_t address, uint64_t size);
void lend_vector(uint64_t vector, uint32_t length);
void lend_message(uint64_t message);

// Before the loader forgets the calling thread, whose id and robust futexes the kernel will write after that.
void prepare_for_exit_writes();

}  // namespace transom::os
