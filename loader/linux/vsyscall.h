// The page through which programs from before the vDSO read the clocks. As under the kernel's vsyscall=xonly,
// nothing is there: a call to it faults, and is carried out by the handler.
#pragma once

#include "loader/runtime/thread.h"

namespace transom::os {

inline constexpr Range kVsyscallPage = {0xffff'ffff'ff60'0000, 0xffff'ffff'ff60'1000};

// After a fault: if it was such a call, answers it and returns true.
bool emulate_vsyscall(runtime::Thread& thread);

}  // namespace transom::os
