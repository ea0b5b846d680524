// What the rest of loader/linux needs for a call that has come by `int $0x80`.
#pragma once

#include "loader/linux/syscall_table.h"
#include "loader/runtime/thread.h"

namespace transom::os::i386 {

inline Arguments arguments_of(const runtime::Thread& thread) {
  const auto low = [&](abi::Gpr name) { return static_cast<uint32_t>(thread.registers.gpr[name]); };
  return {low(abi::kRbx), low(abi::kRcx), low(abi::kRdx), low(abi::kRsi), low(abi::kRdi), low(abi::kRbp)};
}

// As os::perform_call.
long perform_call(runtime::Thread& thread);

// For --strace. The number is below kSyscallLimit.
DescribedCall describe(uint32_t number, const Arguments& registers);

// Whether the i386 call of this number may make that x86-64 call.
bool may_make(uint32_t number, uint32_t wide_number);

}  // namespace transom::os::i386
