// A call's arguments, and the paths among them.
#pragma once

#include <utility>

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

// Those of the thread's latest call, whichever way it came.
Arguments guest_arguments(runtime::Thread& thread);
// Its AUDIT_ARCH_*.
uint32_t call_architecture(runtime::Thread& thread);
// The x86-64 call that another thread is making, if ThreadData::in_call. It may have ended since.
Call call_under_way(runtime::Thread& thread);

template <typename... Parameters>
[[gnu::always_inline]] inline long call_with(long (&function)(Parameters...), const Arguments& words) {
  return [&]<size_t... Index>(std::index_sequence<Index...>) {
    return function(static_cast<Parameters>(words[Index])...);
  }(std::index_sequence_for<Parameters...>());
}

}  // namespace transom::os
