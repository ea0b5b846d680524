// The protocols of sd_listen_fds(3) and sd_notify(3). Their library would add five shared objects to every
// start of a private daemon.
#pragma once

#include <string_view>
#include <vector>

#include "daemon/posix/descriptor.h"

namespace transom::service::systemd {

inline constexpr int kListener = 3;

bool is_socket_activated();
void notify(std::string_view state);

// systemd holds a copy until the socket is shut down, and hands it to the next daemon after a restart.
void store_descriptor(const posix::Descriptor& socket);
std::vector<posix::Descriptor> stored_descriptors();

}  // namespace transom::service::systemd
