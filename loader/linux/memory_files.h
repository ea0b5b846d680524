// Tells code::Aliases what system calls do with the descriptors of the guest's memfds.
#pragma once

#include "loader/linux/syscall_table.h"
#include "loader/memory/memory.h"

namespace transom::os {

// These two only under the watch kMemoryFiles.
void watch_call(uint32_t number, const Arguments& words);
void watch_result(uint32_t number, long result);

// Before sendmsg or sendmmsg.
void before_sending(uint64_t messages, unsigned count);

}  // namespace transom::os
