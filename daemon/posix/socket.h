// Unix stream sockets that carry descriptors. Paths may be of any length.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "daemon/posix/descriptor.h"

namespace transom::posix {

// Replaces whatever is at `path`. Anyone who can reach the socket may connect.
Descriptor listen_at(const std::string& path);
// Empty if nobody listens there.
Descriptor connect_to(const std::string& path);

// One sendmsg or recvmsg, with its result. `passed` may be -1; `received` keeps the first descriptor to arrive.
ssize_t send_some(const Descriptor& socket, std::span<const uint8_t> bytes, int passed, int flags = 0);
ssize_t receive_some(const Descriptor& socket, std::span<uint8_t> bytes, Descriptor& received, int flags = 0);

}  // namespace transom::posix
