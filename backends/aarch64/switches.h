#pragma once

#include "ir/function.h"

namespace transom::aarch64 {

// Whether the function's switches should try first for a case that ignores the flags, without computing them.
// That saves up to three instructions where it hits, and costs five where it does not.
bool switches_defer_flags(const ir::Function& function);

}  // namespace transom::aarch64
