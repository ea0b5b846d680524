#include "loader/runtime/os.h"

namespace transom::os {

// As on a kernel without i386 system calls, where the gate is closed.
void system_call_i386(runtime::Thread& thread) {
  runtime::GuestFault fault = runtime::kGeneralProtection;
  fault.error_code = 0x80 << 3 | 2;
  thread.registers.rip -= 2;
  raise_fault(thread, fault);
}

}  // namespace transom::os
