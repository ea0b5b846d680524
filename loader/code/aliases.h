// Shared memory that only this process can write. Hold space.mutex.
//
// A JIT may map one memfd twice, to write through one view and run through the other. Such code can be watched
// like private memory, by protecting every view, once there is no other way to the bytes: the process made the
// file, has closed it without handing it on, and has no forked child that still maps it.
#pragma once

#include <atomic>
#include <cstdint>

#include "loader/base/bits.h"
#include "loader/base/function_ref.h"

namespace transom::code {

// While this is false, before_handing_on(false) has nothing to do. It may be read without the lock.
inline constinit std::atomic<bool> follows_open_files = false;

// The guest has just made this memfd.
void notice_memory_file(int fd);
// It has just mapped a file with MAP_SHARED.
void notice_view(int fd, Range range, uint64_t offset);
// These addresses are about to be unmapped.
void drop_views(Range range);
// They are about to change in some way that is not followed.
void give_up_views(Range range);

// Another process may be about to get the guest's descriptors, and if `forking` its mappings.
void before_handing_on(bool forking);
// In the child of a fork.
void give_up_all_views();

// Looks again at whether the memory here has become this process's alone. It may make system calls.
void settle_views(uint64_t address);
bool is_ours_alone(Range range);

// Calls visit with each other range that shows any of the same bytes, in memory that is this process's alone.
void for_each_alias(Range range, FunctionRef<void(Range)> visit);

}  // namespace transom::code
