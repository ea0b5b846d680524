#include "daemon/service/neighbours.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <thread>

#include "daemon/posix/socket.h"

namespace transom::service {
namespace {

using namespace std::chrono_literals;

bool exchange_proofs(const posix::Descriptor& connection) {
  const ucred peer = posix::peer_of(connection);
  if (peer.uid != geteuid() || peer.pid <= 0 || kill(peer.pid, 0) != 0) return false;
  posix::set_timeouts(connection, 2s);
  std::array<uint8_t, 1> byte = {};
  posix::Descriptor token;
  return posix::receive_some(connection, byte, token) == 1 && fcntl(token.get(), F_GETOWN) == getpid() &&
         fcntl(token.get(), F_SETOWN, peer.pid) == 0 && posix::send_some(connection, byte, -1) == 1;
}

}  // namespace

void welcome_neighbours(posix::Descriptor socket, std::function<void(posix::Descriptor)> admit) {
  if (listen(socket.get(), SOMAXCONN) != 0) return;
  std::thread([listener = std::move(socket), admit = std::move(admit)] {
    while (true) {
      posix::Descriptor connection(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!connection) {
        std::this_thread::sleep_for(10ms);  // for want of descriptors
      } else if (exchange_proofs(connection)) {
        admit(std::move(connection));
      }
    }
  }).detach();
}

}  // namespace transom::service
