// Reaching the daemon, and starting it if need be.
#pragma once

#include <cstddef>

#include "loader/base/descriptor.h"

namespace transom::cache {

// A connection that nothing else uses, or an error.
Descriptor connect();

// `fd`, unless it is -1, rides on the first byte. Each returns 0 or an error; the end of the stream is
// ECONNRESET.
long send_all(int socket, const void* bytes, size_t size, int fd = -1);
long receive_all(int socket, void* bytes, size_t size, Descriptor* fd = nullptr);

// Starts the daemon of the private cache, unseen by the guest. Returns 0 once it listens, or an error.
long start_daemon();

// Ends the process with a line that says why the daemon cannot be reached.
[[noreturn]] void fail_to_connect(long error);

}  // namespace transom::cache
