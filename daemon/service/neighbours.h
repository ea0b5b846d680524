// Lets the other processes of its user and container join an in-memory daemon, by the proof in
// loader/abi/protocol.h.
#pragma once

#include <functional>

#include "daemon/posix/descriptor.h"

namespace transom::service {

// Listens on `socket`, if that has a name, and calls `admit` from a thread that lasts as long as the process.
void welcome_neighbours(posix::Descriptor socket, std::function<void(posix::Descriptor)> admit);

}  // namespace transom::service
