#pragma once

#include <signal.h>

#include <cstdint>
#include <optional>

#include "loader/abi/thread_state.h"
#include "loader/space/space.h"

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
inline constexpr GuestFault kStackFault = {SIGBUS, SI_KERNEL, 0, 12, 0};

inline constexpr uint32_t kPageFaultTrap = 14;
// Bits of its error code.
inline constexpr uint32_t kWriteAccess = 2;
inline constexpr uint32_t kFetchAccess = 16;

constexpr bool is_canonical(uint64_t address) { return address + (uint64_t{1} << 47) < uint64_t{1} << 48; }

// The host's SIGSEGV or SIGBUS for an access to guest memory.
struct FailedAccess {
  int signal;
  int code;
  uint64_t address;
  std::optional<bool> page_present = std::nullopt;  // if the host says
};

GuestFault access_fault(const memory::Space& space, const FailedAccess& failure, uint32_t access);
GuestFault fetch_fault(const memory::Space& space, uint64_t address);
GuestFault trap_fault(const memory::Space& space, abi::Trap trap, uint64_t rip, const abi::ThreadState& state);

}  // namespace transom::runtime
