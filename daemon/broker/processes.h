// What /proc says of the machine's processes.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>

#include "daemon/posix/descriptor.h"

namespace transom::broker {

// A network namespace, by its inode.
using Network = ino_t;

std::optional<Network> network_of(pid_t process);
// Empty if the process has gone or moved.
posix::Descriptor open_network(pid_t process, Network network);
// Each one that has a process, with its lowest-numbered process, which tends to live the longest.
std::map<Network, pid_t> inhabited_networks();

// A digest of the process's control group, which a container cannot leave or multiply. All that one user starts
// from a login has one number.
uint64_t container_number(pid_t process);

}  // namespace transom::broker
