#pragma once

#include "loader/main/command_line.h"
#include "loader/runtime/thread.h"

namespace transom {

// Does what execve would: maps the program and its dynamic linker, builds the stack, and sets the thread's
// registers. If it cannot, ends the process with a line that says why.
void launch(const Invocation& invocation, runtime::Thread& thread);

}  // namespace transom
