// The broker's listening socket in one network namespace: see loader/abi/broker.h.
#pragma once

#include <string>

#include "daemon/broker/processes.h"

namespace transom::broker {

enum class Where : uint8_t { kEverywhere, kWhereWanted };

// Opens the doors that are missing. Each has a thread, which passes connections to the daemon at `socket_path`
// and ends, closing the door, about a second after its namespace's last process.
void open_doors(Where where, const std::string& socket_path);

}  // namespace transom::broker
