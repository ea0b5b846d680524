#pragma once

#include <cstdint>

namespace transom {

// Since some moment in the past. It makes no system call.
uint64_t milliseconds();

}  // namespace transom
