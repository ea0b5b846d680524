// The parts of a thread that only loader/runtime sees.
#pragma once

#include <optional>

#include "loader/abi/variant.h"
#include "loader/base/array.h"
#include "loader/cache/access.h"
#include "loader/runtime/lookup_tables.h"
#include "loader/runtime/single_step.h"
#include "loader/runtime/stub_layout.h"
#include "loader/runtime/thread.h"

extern "C" {
void transom_outer_miss();
void transom_inner_miss();
void transom_return_miss();
void transom_redo();
void transom_system_call_stub();
void transom_helper_stub();
void transom_link_stub();
[[noreturn]] void transom_enter_guest(transom::runtime::Thread& thread, uint64_t host_address);
[[noreturn]] void transom_start_thread(transom::runtime::Thread& thread, void* argument,
                                       transom::runtime::ThreadEntry entry);
[[noreturn]] void transom_restore_interrupted(const void* vectors, uint64_t fpsr);
void transom_restore_trap();
[[noreturn]] void transom_unmap_and_exit(uint64_t address, uint64_t size, int status);
void transom_read_vectors(void* vectors);
void transom_write_vectors(const void* vectors);
}

namespace transom::runtime {

// See stepper.h.
struct Stepping {
  uint64_t buffer = 0;  // a page, made executable when it is first needed
  bool executable = false;
  uint64_t origin = 0;          // what its first instruction is a copy of; 0 unless the thread is in it
  uint64_t false_boundary = 0;  // an entry that is midway this once, since its instruction has begun elsewhere
  bool exclusive = false;
  uint64_t exclusive_value = 0;  // what a misaligned load-exclusive read, while `exclusive`
};

// The thread as a signal last found it, with all that a state point does not promise.
struct Interrupted {
  bool valid = false;
  uint64_t epoch;
  uint64_t pc;
  uint64_t pstate;
  uint32_t fpsr;
  uint64_t host_registers[31];
  Registers registers;
  abi::Segments segments;
  abi::Vector vectors[32];
  alignas(abi::ThreadState) std::byte state[offsetof(abi::ThreadState, vector_constants)];
};

struct ThreadInternals {
  Range memory;        // empty for the main thread, whose memory is static, and for a borrower
  Range return_stack;  // with its guard page, which is the lowest
  LookupTables lookup_tables;

  // See pause.h.
  std::atomic<int> id = 0;  // the kernel's, once the process has had a second thread
  std::atomic<bool> parked = false;
  bool summoned = false;  // for whoever pauses the others

  Stepping stepping;
  SingleStep single_step;
  // While a host signal handler makes the guest's access itself: where to note a fault.
  std::optional<FailedAccess>* failed_access = nullptr;
  // Left by a host signal handler, for when it has returned.
  std::optional<GuestFault> fault;
  bool fault_is_of_access = false;
  bool left_stale_code = false;
  abi::Scope scope = abi::Scope::kFunctions;

  cache::Held* held = nullptr;
  cache::Held own_held;            // a vfork child's
  Array<uint64_t> exec_arguments;  // kept here, since a vfork child's execve never returns to free them
  Interrupted interrupted;
};

inline Thread& thread_of(code::Reader& reader) {
  return *to_pointer<Thread>(to_address(&reader) - offsetof(Thread, reader));
}

// Leaves the return stack with just one pair, which matches nothing, and returns its pointer.
uint64_t reset_return_stack(const Thread& thread);

// Where a host signal handler sends a thread, on its loader stack: acts on `fault` and `scope`.
[[noreturn]] void continue_after_handler(Thread& thread);

}  // namespace transom::runtime
