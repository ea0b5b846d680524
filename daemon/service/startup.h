// The daemon's life as a process: taking a cache over, leaving its caller, talking to systemd, and ending.
#pragma once

#include <chrono>

#include "daemon/service/place.h"
#include "daemon/service/settings.h"

namespace transom::service {

struct StartOptions {
  Place place;
  Settings settings;
  // Exit once somebody serves the socket, leaving a daemon behind if nobody else did.
  bool detach = false;
  // Zero: never exit for being idle.
  std::chrono::seconds idle_limit = {};
};

// Throws if it cannot start.
[[noreturn]] void run_daemon(const StartOptions& options);

// For --in-memory: see loader/abi/protocol.h. It exits once it has had no connection for `linger`.
[[noreturn]] void run_in_memory_daemon(std::chrono::seconds linger);

}  // namespace transom::service
