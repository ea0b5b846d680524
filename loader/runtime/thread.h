// A guest thread, as the loader sees it.
//
// A thread is either IN THE GUEST (translated code or a stub, with sp on the return stack) or IN THE LOADER
// (C++, with sp on the loader stack). In the loader, the guest's general registers and flags are in
// `registers`, while xmm0-xmm15, FPCR and FPSR stay live in the host's own. Host signal handlers run on a third
// stack.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "loader/abi/thread_state.h"
#include "loader/base/bits.h"
#include "loader/code/process_memory.h"
#include "loader/runtime/guest_fault.h"

namespace transom::os {
struct ThreadData;
}

namespace transom::runtime {

struct Registers {
  uint64_t gpr[abi::kGuestRegisters];  // indexed by abi::Gpr
  abi::HostFlags flags;
  uint64_t rip;
};

struct ThreadInternals;

struct Thread {
  // The stubs reach all that comes before `state` from x28: see stub_layout.h.
  Registers registers = {};
  uint64_t lookup_slot = 0;
  uint64_t return_stack_pointer = 0;
  uint64_t return_pair[2] = {};
  uint64_t loader_stack_top = 0;
  uint64_t return_stack_top = 0;
  uint64_t second_way = 0;
  // While this is nonzero, the thread calls os::deliver_signals before it goes back to the guest.
  std::atomic<uint32_t> signal_pending = 0;
  uint32_t detours = 0;  // through veneers, and to entries of the other kind
  abi::ThreadState state;

  code::Reader reader;
  Range signal_stack;           // for the host's sigaltstack
  bool borrows_memory = false;  // see create_vfork_child
  bool is_stepped = false;      // by a tracer
  ThreadInternals* internals = nullptr;
  os::ThreadData* os_data = nullptr;

  [[nodiscard]] bool single_steps() const { return is_stepped || (state.inert_flags & abi::kTrapFlag) != 0; }
  [[nodiscard]] uint64_t rflags() const {
    return abi::to_rflags(registers.flags) | (state.direction < 0 ? abi::kDirectionFlag : 0) |
           state.inert_flags | abi::kAlwaysSetFlags;
  }
  void set_rflags(uint64_t value) {
    registers.flags = abi::from_rflags(value);
    state.direction = (value & abi::kDirectionFlag) != 0 ? -1 : 1;
    state.inert_flags = value & abi::kInertFlags;
  }
  // In 32-bit mode, clears the high halves of rip and of the registers that the guest can name.
  void wrap_registers() {
    if (!state.segments.is_32_bit()) [[likely]]
      return;
    registers.rip %= abi::kAddressLimit32;
    for (unsigned number = 0; number < abi::kR8; ++number) registers.gpr[number] %= abi::kAddressLimit32;
  }
};

// Also valid in a host signal handler. It lives in TPIDR_EL0.
inline Thread& current_thread() { return *static_cast<Thread*>(__builtin_thread_pointer()); }

using ThreadEntry = void (*)(Thread&, void*);

// Makes the process's first, and calls entry(thread, argument) on its loader stack, as current_thread().
[[noreturn]] void start_main_thread(ThreadEntry entry, void* argument);

// A thread with a copy of `parent`'s state and registers, and stacks of its own; null if memory is short. Call
// memory::end_solitude first.
Thread* create_thread(const Thread& parent);
// The same for a child that runs while its parent waits. It borrows the parent's stacks and tables, unless the
// parent has borrowed them too.
Thread* create_vfork_child(const Thread& parent);

// The host's clone, with `flags` in the host's terms; CLONE_SETTLS is added. The child starts on its own loader
// stack with the caller's vector registers, as current_thread(), and calls entry(child, argument).
long clone_thread(Thread& child, uint64_t flags, uint64_t parent_tid, uint64_t child_tid, ThreadEntry entry,
                  void* argument);

// A child with CLONE_THREAD calls this before it runs the guest, so that it can be paused.
void learn_own_id(Thread& thread);

// Frees a thread that never started, or a vfork child that has gone.
void destroy_thread(Thread* thread);

// Frees the calling thread and ends it, with the host's `exit`. Block all signals first.
[[noreturn]] void exit_thread(int status);

// Holds every lock of the loader's core across a fork, so that the child gets none that another thread held.
class ForkLock {
 public:
  explicit ForkLock(bool copies_memory);

  // For a child that never returns to the destructor. If it shares the memory, this serves its parent too.
  void release();

 private:
  std::optional<code::LockedMemory> memory_;
  std::optional<Locked<Heap>> heap_;
};

// Call in the child of a fork, once it has dropped those locks.
void forget_other_threads();

// Goes on at thread.registers.rip, after any pending signals. The loader stack is abandoned.
[[noreturn]] void resume(Thread& thread);

// The same, for sigreturn: it is quicker if the handler left the guest as the signal found it.
[[noreturn]] void resume_after_signal(Thread& thread);

// The SIGTRAP that ends a single step, with this si_code.
void raise_step_trap(Thread& thread, int code);

// xmm0-xmm15, which are live in the host's registers.
void read_vector_registers(abi::Vector (&vectors)[abi::kGuestRegisters]);
void write_vector_registers(const abi::Vector (&vectors)[abi::kGuestRegisters]);

}  // namespace transom::runtime
