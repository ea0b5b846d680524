#pragma once

#include <optional>

#include "loader/runtime/thread.h"

namespace transom::os {

// Whether the call in the registers stands for work that the kernel's vDSO does by itself, so that no filter or
// tracer would learn of it.
bool is_vdso_work(runtime::Thread& thread);

// Where an i386 process's handler returns to, if it has no restorer.
std::optional<uint64_t> vdso_sigreturn(bool has_info);

// Whether the call before `rip` is that of either.
bool is_vdso_sigreturn(uint64_t rip);

}  // namespace transom::os
