// What the core of the loader needs from loader/linux, which defines these functions. Unless one says
// otherwise, they run on the loader stack, outside any host signal handler, and with no lock held.
#pragma once

#include <cstdint>
#include <optional>

#include "loader/elf/load.h"
#include "loader/runtime/thread.h"

namespace transom::os {

struct ThreadDataRoom {
  alignas(16) std::byte bytes[1024];
};

// For each new thread, before any other can see it. It is never destroyed.
ThreadData* create_thread_data(ThreadDataRoom& room);

// See code::ThreadHooks. It runs under the lock, perhaps in a host signal handler.
bool kernel_may_write(const code::Readers& readers, const memory::Space& space, Range range);

// Once, before the program is mapped: installs the host's handlers and the thread's signal stack. `mask` is the
// signal mask, if the last loader has told it.
void start_process(runtime::Thread& thread, std::optional<uint64_t> mask);

// Once: the guest's vDSO, whose bias is 0 if there was no room. See memory::map_builtin.
elf::Loaded map_vdso(bool is_32_bit);

// Once, when runtime::process is complete: tells the kernel where the program is, for other processes to see.
void publish_program(Range image, uint64_t stack_pointer);

// The guest ran `syscall`. rip is the next instruction, and rcx and r11 are already set. Leave the result in
// rax. Any register may be changed, rip included (to restart the call, or for sigreturn).
void system_call(runtime::Thread& thread);
// The same for `int $0x80`, in either mode. No register has been changed.
void system_call_i386(runtime::Thread& thread);

// Thread::signal_pending is set, and thread.registers are exact. Clears it, and builds the guest's frames.
void deliver_signals(runtime::Thread& thread);

// The guest's instruction at rip faulted, or the one before it trapped. Builds the frame or ends the process.
void raise_fault(runtime::Thread& thread, const runtime::GuestFault& fault);

// Visits the options that hand the calling thread's seccomp filters to the next loader.
void for_each_filter_option(FunctionRef<void(const char*)> visit);

// The host's execveat, with the guest's signal state handed over. It may ask for a restart, so pass its result
// on.
long host_exec(int directory, const char* path, uint64_t argv, uint64_t envp, int flags);

}  // namespace transom::os
