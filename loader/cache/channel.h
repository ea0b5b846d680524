// A Unix stream socket that carries descriptors, and never waits for ever on a silent peer.
#pragma once

#include <sys/socket.h>

#include <cstddef>
#include <string_view>

#include "loader/base/descriptor.h"

namespace transom::cache {

// A name that starts with a zero byte is abstract.
Descriptor connect_to(std::string_view name);
long bind_to(int socket, std::string_view name);
// Who listens at the other end, even one who has gone. The user is -1 if that cannot be known.
ucred peer_of(int socket);

// Each call returns 0 or an error. The end of the stream is ECONNRESET, and silence ETIMEDOUT.
struct Channel {
  int socket;
  // Asked every few seconds of silence, whether to go on waiting. Without it, the answer is due in seconds.
  bool (*is_alive)() = nullptr;

  // `fd`, unless it is -1, rides on the first byte.
  long send(const void* bytes, size_t size, int fd = -1) const;  // NOLINT(modernize-use-nodiscard)
  long receive(void* bytes, size_t size, Descriptor* fd = nullptr) const;
  // Until poll gives one of these events.
  [[nodiscard]] long await(short events) const;
};

}  // namespace transom::cache
