#pragma once

#include <signal.h>

#include <cstdint>

#include "loader/abi/thread_state.h"

namespace transom::runtime {

// An exception of the guest's processor, in the terms of x86-64 Linux's siginfo and sigcontext.
struct GuestFault {
  int signal;
  int code;
  uint64_t address;  // si_addr, and cr2 for a page fault
  uint32_t trap_number;
  uint32_t error_code;
};

inline constexpr GuestFault kGeneralProtection = {SIGSEGV, SI_KERNEL, 0, 13, 0};

// Bits of a page fault's error code.
inline constexpr uint32_t kWriteAccess = 2;
inline constexpr uint32_t kFetchAccess = 16;

// Hold space.mutex for these.
GuestFault page_fault(uint64_t address, uint32_t access);
GuestFault trap_fault(abi::Trap trap, uint64_t rip, const abi::ThreadState& state);

}  // namespace transom::runtime
