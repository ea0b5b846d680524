#pragma once

#include <cstdint>

namespace transom::runtime {

// An exception of the guest's processor, in the terms of x86-64 Linux's siginfo and sigcontext.
struct GuestFault {
  int signal;
  int code;
  uint64_t address;  // si_addr, and cr2 for a page fault
  uint32_t trap_number;
  uint32_t error_code;
};

}  // namespace transom::runtime
