// One line on standard error for a guest that dies of something that Transom lacks. Many programs probe and
// carry on, so a refusal is only remembered, and is told of if the guest fails within its next few calls.
#pragma once

#include "loader/linux/syscall_table.h"
#include "loader/runtime/thread.h"

namespace transom::os {

// After a call has given an error for which this holds.
constexpr bool may_be_refusal(long result) {
  return result == -ENOSYS || result == -EINVAL || result == -ENOMEM || result == -EOPNOTSUPP;
}
void note_failed_call(uint32_t number, const Arguments& words, long result);

// For what only a 32-bit call can ask for.
void note_missing_i386_call(uint32_t number);
void note_missing_ioctl(uint32_t request);
void note_missing_feature(const char* feature);

// Before the guest's handler, if it has one.
void note_fault(const runtime::GuestFault& fault, uint64_t address);

// Before each call, while kRefusal is watched.
void follow_refusal(uint32_t number, const Arguments& words);

// A fault ends the process.
void explain_death();

}  // namespace transom::os
