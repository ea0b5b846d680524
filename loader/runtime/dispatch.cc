// What the stubs call, and the way back into the guest by address.
#include <signal.h>

#include <cstring>

#include "loader/abi/helpers.h"
#include "loader/base/assert.h"
#include "loader/base/statistics.h"
#include "loader/base/watches.h"
#include "loader/code/lookup.h"
#include "loader/code/shortcuts.h"
#include "loader/runtime/faulting_instruction.h"
#include "loader/runtime/internals.h"
#include "loader/runtime/misaligned_sites.h"
#include "loader/runtime/os.h"
#include "loader/runtime/pause.h"

namespace transom::runtime {
namespace {

using abi::Entry;
using abi::Scope;

static_assert(ENTRY_KIND == Entry::kKind);

bool signal_pending(const Thread& thread) { return thread.signal_pending.load(std::memory_order_relaxed) != 0; }

void forget_if_stale(Thread& thread) {
  const uint64_t epoch = code::epoch.load();
  if (epoch == thread.reader.seen_epoch.load(std::memory_order_relaxed)) return;
  thread.internals->lookup_tables.clear(thread);
  thread.reader.seen_epoch = epoch;
  // This thread may have been the last that could reach some code.
  code::process_memory.lock()->readers.dispose_of_unreachable();
}

void follow_mode(Thread& thread) {
  LookupTables& tables = thread.internals->lookup_tables;
  if (!tables.suit(thread)) tables.follow_mode(thread);
}

// For registers.rip, which in 32-bit mode may have yet to wrap.
uint64_t find_entry(Thread& thread, Scope scope) {
  thread.wrap_registers();
  return code::find_entry(thread.registers.rip, scope, thread.state.segments.mode);
}

// A gate cannot be stepped through, and the bytes have only just been compared.
uint64_t past_gate(uint64_t entry, uint64_t guest_address) {
  const ParkingLock memory;
  const code::Site site = memory->locate(entry);
  if (!site.in_gate) return entry;
  return site.private_unit->host.begin + site.private_unit->view().find_entry(guest_address)->host_offset();
}

[[noreturn]] void resume_with(Thread& thread, Scope scope) {
  // The stack is abandoned, and no destructor runs.
  TRANSOM_ASSERT(!code::process_memory.is_held_by_caller());
  SingleStep& step = thread.internals->single_step;
  if (step.is_under_way()) [[unlikely]] {
    thread.reader.leave_guest();
    step.finish(thread);
  }
  for (;; scope = Scope::kFunctions) {
    // Any other scope runs an instruction again that may have stored in part, so signals wait for it.
    const bool runs_again = scope != Scope::kFunctions;
    thread.reader.leave_guest();
    if (signal_pending(thread) && !runs_again) {
      thread.wrap_registers();
      os::deliver_signals(thread);
      continue;
    }
    const bool single_steps = thread.single_steps();
    if (single_steps) [[unlikely]] {
      if (SingleStep::make_system_call(thread)) continue;
      scope = Scope::kInstruction;
    }
    follow_mode(thread);
    forget_if_stale(thread);
    const uint64_t entry = find_entry(thread, scope);
    const uint64_t rip = thread.registers.rip;
    if (entry == 0) {
      const GuestFault fault = fetch_fault(code::process_memory.lock()->space, rip);
      os::raise_fault(thread, fault);
    } else if (thread.reader.enter_guest()) {
      // The branch that led to the old code will most likely come again.
      if (std::exchange(thread.internals->left_stale_code, false) && scope == Scope::kFunctions)
        thread.internals->lookup_tables.put_in_second_way(thread, {rip, entry});
      // The one pair suits an inner entry, and does no harm to an outer one.
      thread.return_stack_pointer = reset_return_stack(thread);
      thread.return_pair[0] = abi::kNoGuestAddress;
      thread.return_pair[1] = 0;
      uint64_t host_address = entry & ~uint64_t{Entry::kKind};
      if (scope != Scope::kFunctions)
        thread.internals->stepping.false_boundary = host_address = past_gate(host_address, rip);
      if (single_steps) step.begin(thread, host_address);
      transom_enter_guest(thread, host_address);
    }
  }
}

// The handler may not change what the interrupted code could hold in a temporary.
bool left_alone(const Thread& thread, const Interrupted& before) {
  const auto& state = *reinterpret_cast<const abi::ThreadState*>(before.state);
  const Registers& now = thread.registers;
  abi::Vector vectors[abi::kGuestRegisters];
  read_vector_registers(vectors);
  return now.rip == before.registers.rip && thread.state.segments == before.segments &&
         abi::to_rflags(now.flags) == abi::to_rflags(before.registers.flags) &&
         std::memcmp(now.gpr, before.registers.gpr, sizeof now.gpr) == 0 &&
         std::memcmp(vectors, before.vectors, sizeof vectors) == 0 &&
         std::memcmp(&thread.state, &state, offsetof(abi::ThreadState, mxcsr)) == 0 &&
         thread.state.mxcsr_is_emulated == state.mxcsr_is_emulated &&
         thread.state.mxcsr == state.current_mxcsr(before.fpsr) &&
         std::memcmp(&thread.state.x87, &state.x87, sizeof state.x87) == 0;
}

// Which probe missed.
enum class Miss : uint64_t {
  kOuter = MISS_OUTER,
  kInner = MISS_INNER,
  kReturn = MISS_RETURN,
  kRedo = MISS_REDO,
};

// Returns only if the thread may go on at the entry, which from then on cannot be unmapped.
void reenter_or_resume(Thread& thread, uint64_t entry) {
  if (entry == 0 || !thread.reader.enter_guest() || signal_pending(thread)) resume(thread);
}

void start_sampling_detour(Thread& thread) {
  thread.reader.leave_guest();
  // A fixed period might never sample some of the detours in a loop.
  thread.detours += thread.detours / abi::kDetourPeriod % 7;
}

}  // namespace

uint64_t reset_return_stack(const Thread& thread) {
  auto* pair = to_pointer<uint64_t>(thread.return_stack_top) - 2;
  pair[0] = abi::kNoGuestAddress;
  pair[1] = 0;
  return to_address(pair);
}

void resume(Thread& thread) { resume_with(thread, Scope::kFunctions); }

void resume_after_signal(Thread& thread) {
  const Interrupted& before = thread.internals->interrupted;
  if (before.valid && !signal_pending(thread) && !thread.single_steps() && left_alone(thread, before) &&
      thread.reader.enter_guest() && before.epoch == thread.reader.seen_epoch) {
    follow_mode(thread);
    transom_restore_interrupted(before.vectors, before.fpsr);
  }
  resume(thread);
}

void continue_after_handler(Thread& thread) {
  thread.reader.leave_guest();
  ThreadInternals& internals = *thread.internals;
  if (internals.single_step.is_under_way())
    internals.single_step.note_return(thread, internals.fault || internals.scope != Scope::kFunctions);
  if (const std::optional<GuestFault> fault = std::exchange(internals.fault, std::nullopt)) {
    os::raise_fault(thread,
                    internals.fault_is_of_access ? refined_by_instruction(*fault, thread.registers) : *fault);
  }
  resume_with(thread, std::exchange(internals.scope, Scope::kFunctions));
}

// These three return the entry for registers.rip, or do not return.

extern "C" uint64_t transom_miss(Thread& thread, Miss miss) {
  thread.reader.leave_guest();
  count(statistics.lookup_misses);
  const uint64_t target = thread.registers.rip;
  if (miss == Miss::kRedo) thread.registers.rip ^= REDO_TAG;
  LookupTables& tables = thread.internals->lookup_tables;
  if (!tables.suit(thread)) [[unlikely]] {
    if (target == abi::kNoGuestAddress) thread.registers.rip = thread.state.operands[0].high;
    resume(thread);
  }
  // A single step has ended here, and the next will not need a whole function.
  if (signal_pending(thread)) resume(thread);
  const uint64_t entry = find_entry(thread, miss == Miss::kRedo ? Scope::kFloatSlowPath : Scope::kFunctions);
  reenter_or_resume(thread, entry);
  // The second way is for what the first cannot hold: an entry of the other kind, or one that had to make way.
  const bool fits = miss == ((entry & Entry::kInner) != 0 ? Miss::kInner : Miss::kOuter) &&
                    to_pointer<abi::LookupSlot>(thread.lookup_slot)->host == 0;
  if (!fits) tables.put_in_second_way(thread, {target, entry});
  return entry;
}

// The second way has an entry of the other kind than the probe wanted.
extern "C" uint64_t transom_adapt(Thread& thread) {
  start_sampling_detour(thread);
  const uint64_t entry = find_entry(thread, Scope::kFunctions);
  reenter_or_resume(thread, entry);
  const ParkingLock memory;
  return code::adapt_entry(*memory, entry);
}

extern "C" uint64_t transom_link(Thread& thread, uint64_t veneer) {
  start_sampling_detour(thread);
  thread.wrap_registers();
  const uint64_t entry = code::find_entry_near(thread.registers.rip, thread.state.segments.mode, veneer);
  reenter_or_resume(thread, entry);
  const ParkingLock memory;
  code::link_veneer(*memory, veneer, entry);
  return entry;
}

extern "C" void transom_system_call(Thread& thread) {
  thread.reader.leave_guest();
  if (is_watching(kUnreportedSites)) [[unlikely]]
    report_misaligned_sites();
  const uint64_t next = thread.registers.rip;
  if (thread.state.is_i386_call) {
    thread.state.is_i386_call = false;
    os::system_call_i386(thread);
    thread.wrap_registers();
    if (!thread.internals->lookup_tables.suit(thread)) resume(thread);
  } else {
    thread.registers.gpr[abi::kRcx] = next;
    thread.registers.gpr[abi::kR11] = thread.rflags();
    os::system_call(thread);
  }
  if (thread.registers.rip != next || !thread.reader.enter_guest() || signal_pending(thread)) resume(thread);
}

using Helper = void (*)(abi::ThreadState&, uint32_t);
extern "C" const Helper transom_helpers[] = {
#define HELPER(enumerator, function) helpers::function,
#include "loader/abi/helpers.def"
#undef HELPER
};

}  // namespace transom::runtime
