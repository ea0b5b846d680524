// From guest addresses to host code, over modules and generated code alike. These may wait for the daemon.
#pragma once

#include <cstdint>

#include "loader/abi/variant.h"
#include "loader/code/process_memory.h"

namespace transom::code {

// The host address of the entry for this guest address, with abi::Entry::kKind; 0 if the guest may not run
// code there. It takes the lock.
uint64_t find_entry(uint64_t guest_address, abi::Scope scope, abi::Mode mode);

// The same, but within the reach of a branch from the veneer if that can be arranged.
uint64_t find_entry_near(uint64_t guest_address, abi::Mode mode, uint64_t veneer);

// Finds the image of a module that was just noticed, and is open as `fd`.
void attach_image(LockedMemory& memory, const Module& module, int fd);

// Maps the images that were dropped, where the memo has them. For a process with one thread, which can open
// them far more cheaply than it can later.
void reattach_known_images(LockedMemory& memory);

}  // namespace transom::code
