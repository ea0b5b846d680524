#pragma once

#include "loader/runtime/thread.h"

namespace transom::os {

// Whether the call in the registers stands for work that the kernel's vDSO does by itself, so that no filter or
// tracer would learn of it.
bool is_vdso_work(const runtime::Registers& registers);

}  // namespace transom::os
