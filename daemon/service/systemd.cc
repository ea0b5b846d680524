#include "daemon/service/systemd.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdlib>

#include "daemon/posix/socket.h"

namespace transom::service::systemd {
namespace {

void send_state(std::string_view state, int passed) {
  const char* variable = std::getenv("NOTIFY_SOCKET");
  if (variable == nullptr) return;
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  const size_t length = std::string_view(variable).copy(address.sun_path, sizeof address.sun_path);
  if (address.sun_path[0] == '@') address.sun_path[0] = '\0';
  const posix::Descriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (connect(sender.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + length) == 0) {
    posix::send_some(sender, {reinterpret_cast<const uint8_t*>(state.data()), state.size()}, passed,
                     MSG_DONTWAIT);
  }
}

}  // namespace

bool is_socket_activated() {
  const char* pid = std::getenv("LISTEN_PID");
  return pid != nullptr && pid == std::to_string(getpid());
}

void notify(std::string_view state) { send_state(state, -1); }

void store_descriptor(const posix::Descriptor& socket) { send_state("FDSTORE=1", socket.get()); }

std::vector<posix::Descriptor> stored_descriptors() {
  const char* variable = std::getenv("LISTEN_FDS");
  const long end = kListener + (variable != nullptr ? std::strtol(variable, nullptr, 10) : 0);
  std::vector<posix::Descriptor> stored;
  for (int number = kListener + 1; number < end; ++number) stored.emplace_back(number);
  return stored;
}

}  // namespace transom::service::systemd
