#pragma once

namespace transom {

// Asks the kernel to give this thread, and the threads and forks that it makes from now on, x86's memory
// ordering. Says whether it has.
bool request_hardware_tso();

}  // namespace transom
