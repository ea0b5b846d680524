// Tells the loader's own faults and traps from the guest's.
#include "loader/runtime/host_signals.h"

#include "loader/base/guest_copy.h"
#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/base/syscall.h"
#include "loader/code/traps.h"
#include "loader/memory/program_areas.h"
#include "loader/runtime/misaligned.h"
#include "loader/runtime/pause.h"
#include "loader/runtime/stepper.h"

extern "C" const char
    __ehdr_start[];  // NOLINT(bugprone-reserved-identifier): the linker's name for the loader's start

namespace transom::runtime {
namespace {

using abi::Scope;
using code::instruction_at;

// The instruction runs again once the handler returns, and then kills the process.
[[gnu::cold]] void crash(const siginfo_t& info, const HostContext& context) {
  report("internal error: signal ", info.si_signo, " at 0x", Hex{context.pc()}, " (loader at 0x",
         Hex{to_address(__ehdr_start)}, "), address 0x", Hex{to_address(info.si_addr)},
         ", last guest address 0x", Hex{context.thread().registers.rip});
  const uint64_t default_action[4] = {};
  sys(SYS_rt_sigaction, info.si_signo, default_action, nullptr, sizeof(uint64_t));
}

// Says whether the access may be tried again.
bool repair(code::ProcessMemory& memory, const FailedAccess& failure, bool write) {
  const uint64_t address = failure.address;
  if (failure.signal != SIGSEGV) return false;
  if (memory::grow_stack(memory.space, address)) return true;
  const memory::Region* region = memory.space.regions.find(address);
  if (!write || failure.code != SEGV_ACCERR || region == nullptr || !region->allows(PROT_WRITE)) return false;
  // If there is no write protection to lift, another thread has changed the page since the fault. Making sure
  // of its protection rules out faulting for ever.
  const uint64_t page = align_down(address, host.page_size);
  return memory.generated.allow_writes({address, address + 1}) ||
         !failed(sys(SYS_mprotect, page, host.page_size, memory.space.page_protection(page) & ~PROT_EXEC));
}

FailedAccess failure_of(const siginfo_t& info, const HostContext& context) {
  return {info.si_signo, info.si_code, to_address(info.si_addr), context.faulted_on_present_page()};
}

void handle_in_loader(const siginfo_t& info, HostContext& context) {
  if (!Range{to_address(transom_guarded_copy), to_address(transom_guarded_fault)}.contains(context.pc())) {
    crash(info, context);
    return;
  }
  if (std::optional<FailedAccess>* noted = context.internals().failed_access) {
    *noted = failure_of(info, context);
  } else if (writes_memory(instruction_at(context.pc()))) {
    // Reads may be made with the lock held, and need no repair.
    const ParkingLock memory;
    if (repair(*memory, failure_of(info, context), true)) return;
  }
  context.jump(to_address(transom_guarded_fault));
}

void leave_to_run(HostContext& context, const code::GuestPoint& point, Scope scope) {
  context.internals().scope = scope;
  context.leave_guest(point);
}

// A fused instruction is run again unfused, to learn which guest instruction it was.
void leave_to_fault(HostContext& context, const code::GuestPoint& point, const GuestFault& fault) {
  if (!point.replay) context.internals().fault = fault;
  context.internals().fault_is_of_access = true;
  leave_to_run(context, point, point.replay ? Scope::kPreciseBlock : Scope::kFunctions);
}

void repair_or_fault(code::ProcessMemory& memory, HostContext& context, const code::Site& site,
                     const FailedAccess& failure) {
  const bool write = writes_memory(instruction_at(context.pc()));
  const bool is_32_bit = context.thread().state.segments.is_32_bit();
  if (is_32_bit && failure.address >= abi::kAddressLimit32 && is_optimised(site.scope())) {
    // The address should have wrapped: see loader/abi/segments.h.
    leave_to_run(context, *site.point, Scope::kPreciseBlock);
  } else if (!repair(memory, failure, write)) {
    leave_to_fault(context, *site.point, access_fault(memory.space, failure, write ? kWriteAccess : 0));
  } else if (site.private_unit != nullptr && site.private_unit->state != code::PrivateUnit::State::kLive) {
    // A store that stops its own unit would only revive it and fault again.
    leave_to_run(context, *site.point, Scope::kInstruction);
  }
}

void steer(code::ProcessMemory& memory, HostContext& context);

void conclude(code::ProcessMemory& memory, HostContext& context, const code::Site& site, const Finish& finish) {
  switch (finish.outcome) {
    case Finish::kDone: return;
    case Finish::kLoaded: return steer(memory, context);
    case Finish::kFailed: return repair_or_fault(memory, context, site, finish.failure);
    case Finish::kForbidden: return leave_to_fault(context, *site.point, kGeneralProtection);
    case Finish::kStepAside: return leave_to_run(context, *site.point, Scope::kInstruction);
  }
}

// The thread goes on by guest address, and its lookup table must not bring it back here.
void leave_stale_code(HostContext& context, const code::GuestPoint& point) {
  constexpr abi::LookupSlot kEmpty = {};
  *to_pointer<abi::LookupSlot>(context.get(abi::kLookupRegister)) = kEmpty;
  second_way_slot(context.thread(), point.rip) = kEmpty;
  context.internals().left_stale_code = true;
  context.leave_guest(point);
}

// The thread is at a `brk` that is a state point.
void take_trap(code::ProcessMemory& memory, HostContext& context, const code::Site& site) {
  const uint32_t number = code::field(instruction_at(context.pc()), 5, 16);
  if (number == TRANSOM_TRAP_STALE) {
    if (!memory.revive(site, context.pc())) leave_stale_code(context, *site.point);
    return;
  }
  const auto trap = static_cast<abi::Trap>(number);
  if (trap == abi::Trap::kSetsTrapFlag) {
    context.thread().state.inert_flags |= abi::kTrapFlag;
    context.internals().single_step.spare_next();
    return leave_to_run(context, *site.point, Scope::kInstruction);
  }
  code::GuestPoint point = *site.point;
  if (trap == abi::Trap::kBreakpoint || trap == abi::Trap::kDebug || trap == abi::Trap::kOverflow)
    point.rip += context.thread().state.operands[0].low;
  context.internals().fault = trap_fault(memory.space, trap, point.rip, context.thread().state);
  context.internals().fault_is_of_access = false;
  // The rest of the instruction may be there next time.
  if (trap == abi::Trap::kTruncatedCode) memory.generated.discard({site.point->rip, site.point->rip + 1});
  context.leave_guest(point);
}

void steer(code::ProcessMemory& memory, HostContext& context) {
  while (const std::optional<code::Site> site = step_to_boundary(memory, context)) {
    SingleStep& step = context.internals().single_step;
    if (step.has_left(*site)) {
      step.note_boundary();
      context.leave_guest(*site->point);
    } else if (code::is_brk(instruction_at(context.pc()))) {
      // It belongs to an instruction that has begun, so it comes before the signal.
      context.internals().stepping.exclusive = false;
      take_trap(memory, context, *site);
    } else if (context.internals().stepping.exclusive) {
      return conclude(memory, context, *site, finish_exclusive(memory, context));
    } else if (step.holds(*site)) {
      context.internals().stepping.false_boundary = context.pc();
    } else if (site->in_gate) {
      context.leave_guest(*site->point);
    } else {
      context.interrupt_guest(*site->point);
    }
  }
}

void handle_trap(code::ProcessMemory& memory, const siginfo_t& info, HostContext& context) {
  const uint32_t word = instruction_at(context.pc());
  // Another thread may have lifted the trap since.
  if (!code::is_brk(word)) return;
  if (word == code::encode_brk(TRANSOM_TRAP_PENDING)) return context.skip();
  const code::Site site = memory.locate(context.pc());
  site.point ? take_trap(memory, context, site) : crash(info, context);
}

// An x86-64 kernel gives no address for one that is not canonical, so nor does qemu-user there.
uint64_t fault_address(const siginfo_t& info, const HostContext& context, uint32_t word) {
  if (info.si_addr != nullptr) return to_address(info.si_addr);
  const bool is_indexed = (word & 0x3b20'0c00) == 0x3820'0800;
  const bool is_plain_index = code::field(word, 12, 4) == 0b0110;
  if (is_indexed && !is_plain_index) return 0;
  const uint64_t near =
      context.get(code::field(word, 5, 5)) + (is_indexed ? context.get(code::field(word, 16, 5)) : 0);
  return (near + kGuestAddressLimit) << 8 >> 56 != 0 ? abi::kNoGuestAddress : 0;
}

bool is_guess(uint32_t access) { return code::field(access, 0, 5) == abi::kScratch1 && !writes_memory(access); }

void handle_access(code::ProcessMemory& memory, const siginfo_t& info, HostContext& context) {
  const uint64_t address = to_address(info.si_addr);
  const uint64_t guard = context.internals().return_stack.begin;
  if (Range{guard, guard + host.page_size}.contains(address)) {
    context.empty_return_stack();
    return;
  }
  const uint32_t word = instruction_at(context.pc());
  // Another thread may have replaced the instruction, or stopped its unit, since.
  if (code::is_brk(word) || code::is_branch(word)) return;
  // A module that writes to generated code, as a JIT does, goes on where it is. So its state is not looked up.
  const bool is_denied_write = info.si_signo == SIGSEGV && info.si_code == SEGV_ACCERR && writes_memory(word);
  if (is_denied_write && memory.images.at(context.pc()) != nullptr &&
      memory.generated.allow_writes({address, address + 1}, code::GeneratedCode::Writer::kImage))
    return;
  const code::Site site = memory.locate(memory.replaced_site(context.pc()));
  if (!site.point && site.unit != nullptr && is_guess(word)) {
    context.set(abi::kScratch1, 0);
    context.skip();
  } else if (!site.point) {
    crash(info, context);
  } else if (site.in_gate) {
    memory.generated.discard(site.private_unit->guest);
    leave_stale_code(context, *site.point);
  } else if (info.si_signo == SIGBUS && info.si_code == BUS_ADRALN) {
    conclude(memory, context, site, finish_misaligned(memory, context));
  } else {
    FailedAccess failure = failure_of(info, context);
    failure.address = fault_address(info, context, word);
    repair_or_fault(memory, context, site, failure);
  }
}

}  // namespace

void handle_fault(const siginfo_t& info, ucontext_t& raw) {
  HostContext context(raw);
  const bool was_stepping = context.internals().stepping.origin != 0;
  leave_copy(context);
  const bool stepped = was_stepping && info.si_signo == SIGTRAP;
  // A compare-and-swap that failed has left its loop without the store.
  if (!stepped || !context.in_guest()) context.internals().stepping.exclusive = false;
  if (context.pc() == to_address(transom_restore_trap)) {
    context.restore();
  } else if (!context.in_guest()) {
    if (!stepped) handle_in_loader(info, context);
    return;
  } else {
    const ParkingLock memory;
    if (context.pc() == 0) {
      context.leave_guest({0});
    } else if (stepped) {
      steer(*memory, context);
    } else if (info.si_signo == SIGSEGV && to_address(info.si_addr) == context.pc()) {
      // The arena is frozen, or else the code has been retired or rewritten.
      if (!memory->generated.thaw()) steer(*memory, context);
    } else if (info.si_signo == SIGTRAP) {
      handle_trap(*memory, info, context);
    } else {
      handle_access(*memory, info, context);
    }
  }
  if (context.thread().signal_pending != 0) interrupt(raw);
}

void interrupt(ucontext_t& raw) {
  HostContext context(raw);
  if (!context.in_guest() || context.internals().stepping.origin != 0) return;
  const ParkingLock memory;
  steer(*memory, context);
}

}  // namespace transom::runtime
