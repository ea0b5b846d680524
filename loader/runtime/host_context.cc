#include "loader/runtime/host_context.h"

#include <signal.h>

#include <cstring>

namespace transom::runtime {

// The kernel's first record is always fpsimd_context: a header, FPSR and FPCR, then the registers.
const void* HostContext::float_status() const { return machine_.__reserved + 8; }

const void* HostContext::vectors() const { return machine_.__reserved + 16; }

std::optional<bool> HostContext::faulted_on_present_page() const {
  constexpr uint64_t kFaultKind = 0x3c;
  constexpr uint64_t kPermissionFault = 0x0c;
  // The kernel puts this record second. qemu-user has none.
  const auto* record = reinterpret_cast<const esr_context*>(machine_.__reserved + sizeof(fpsimd_context));
  if (record->head.magic != ESR_MAGIC) return std::nullopt;
  return (record->esr & kFaultKind) == kPermissionFault;
}

void HostContext::empty_return_stack() {
  machine_.sp = reset_return_stack(thread_);
  set(abi::kGuestReturnRegister, abi::kNoGuestAddress);
}

void HostContext::leave_guest(const code::GuestPoint& point) {
  // The last loads may have left their ordering to an instruction that has not run.
  std::atomic_thread_fence(std::memory_order_acquire);
  Registers& registers = thread_.registers;
  std::memcpy(registers.gpr, machine_.regs, sizeof registers.gpr);
  registers.flags = {.nzcv = nzcv() ^ (point.direct_carry ? abi::kHostC : 0),
                     .parity = get(abi::kParityRegister),
                     .adjust = get(abi::kAdjustRegister)};
  registers.rip = point.rip;
  for (uint16_t left = point.held_halves; left != 0; left &= left - 1) {
    const unsigned half = std::countr_zero(left);
    std::memcpy(&thread_.state.ymm_high[half],
                static_cast<const abi::Vector*>(vectors()) + abi::register_of_half(point.held_halves, half),
                sizeof(abi::Vector));
  }
  internals().stepping.exclusive = false;
  set(0, to_address(&thread_));
  machine_.sp = thread_.loader_stack_top;
  jump(to_address(continue_after_handler));
}

void HostContext::interrupt_guest(const code::GuestPoint& point) {
  Interrupted& kept = internals().interrupted;
  kept.valid = true;
  kept.epoch = thread_.reader.seen_epoch;
  kept.pc = pc();
  kept.pstate = machine_.pstate;
  std::memcpy(kept.host_registers, machine_.regs, sizeof kept.host_registers);
  std::memcpy(&kept.fpsr, float_status(), sizeof kept.fpsr);
  std::memcpy(kept.vectors, vectors(), sizeof kept.vectors);
  leave_guest(point);
  std::memcpy(kept.state, &thread_.state, sizeof kept.state);
  kept.registers = thread_.registers;
  kept.segments = thread_.state.segments;
}

void HostContext::restore() {
  // The interrupted code may be past the barrier that puts its plain stores after all earlier ones.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  Interrupted& kept = internals().interrupted;
  kept.valid = false;
  jump(kept.pc);
  machine_.pstate = kept.pstate;
  machine_.sp = reset_return_stack(thread_);
  std::memcpy(machine_.regs, kept.host_registers, sizeof kept.host_registers);
  const auto& state = *reinterpret_cast<const abi::ThreadState*>(kept.state);
  std::memcpy(thread_.state.operands, state.operands, sizeof state.operands);
  std::memcpy(thread_.state.spills, state.spills, sizeof state.spills);
}

}  // namespace transom::runtime
