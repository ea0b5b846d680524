// A call's arguments, and the paths among them.
#pragma once

#include "loader/base/text.h"
#include "loader/linux/syscall_table.h"
#include "loader/runtime/thread.h"

namespace transom::os {

using PathStorage = Path[2];  // no call takes more

// Points each path that exists in the rootfs at its name there.
void redirect_paths(const SyscallDescription& call, Arguments& words, PathStorage& storage);

[[gnu::always_inline]] inline Arguments arguments_of(const runtime::Thread& thread) {
  const uint64_t* gpr = thread.registers.gpr;
  return {gpr[abi::kRdi], gpr[abi::kRsi], gpr[abi::kRdx], gpr[abi::kR10], gpr[abi::kR8], gpr[abi::kR9]};
}

}  // namespace transom::os
