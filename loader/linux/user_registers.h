// A thread's registers as debuggers see them, through ptrace and in core files.
#pragma once

#include <cstdint>

#include "loader/abi/xsave_area.h"
#include "loader/runtime/thread.h"

namespace transom::os {

// All of user_regs_struct that can change.
struct GeneralRegisters {
  uint64_t gpr[abi::kGuestRegisters];  // indexed by abi::Gpr
  uint64_t rip;
  uint64_t rflags;
  int64_t call;  // orig_rax
  uint64_t fs_base;
  uint64_t gs_base;
};

// x86-64's user_regs_struct.
struct UserRegisters {
  uint64_t gpr[abi::kGuestRegisters - 1];  // in the kernel's order, without rsp
  int64_t call;
  uint64_t rip;
  uint64_t cs;
  uint64_t rflags;
  uint64_t rsp;
  uint64_t ss;
  uint64_t fs_base;
  uint64_t gs_base;
  uint64_t data_segments[4];
};
static_assert(sizeof(UserRegisters) == 216);

GeneralRegisters general_registers(const runtime::Thread& thread, int64_t call);
// All but `call`.
void set_general_registers(runtime::Thread& thread, const GeneralRegisters& registers);

UserRegisters to_user_registers(const GeneralRegisters& registers);
// Takes only the flags that a tracer may change. Returns false, having changed nothing, for a segment or base
// that the guest processor cannot have.
[[nodiscard]] bool from_user_registers(const UserRegisters& user, GeneralRegisters& registers);

// These two are for the calling thread, whose vector registers are live in the host's.
void read_vector_state(const runtime::Thread& thread, abi::XsaveArea& area);
// See x87::restore.
[[nodiscard]] bool write_vector_state(runtime::Thread& thread, const abi::XsaveArea& area, uint64_t components);

// Puts XCR0 where debuggers look for it.
void name_components(abi::XsaveArea& area);

}  // namespace transom::os
