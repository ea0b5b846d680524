#include "daemon/broker/door.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>

#include <array>
#include <cstdio>
#include <cstring>
#include <thread>

#include "daemon/posix/files.h"
#include "daemon/posix/socket.h"
#include "loader/abi/broker.h"
#include "loader/abi/build_id.h"
#include "loader/abi/protocol.h"

namespace transom::broker {
namespace {

using namespace std::chrono_literals;

std::string name_of(std::string_view role) { return std::string(abi::AbstractName(abi::kAbiId, role).view()); }

void greet(const posix::Descriptor& connection, pid_t client) {
  uint64_t greeting = abi::kAbiId;
  iovec bytes = {&greeting, sizeof greeting};
  const ucred credentials = {client, getuid(), getgid()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof credentials)> control = {};
  msghdr message = {};
  message.msg_iov = &bytes;
  message.msg_iovlen = 1;
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(sizeof credentials);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_CREDENTIALS;
  std::memcpy(CMSG_DATA(header), &credentials, sizeof credentials);
  sendmsg(connection.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

class Door {
 public:
  Door(posix::Descriptor listener, Network network, pid_t inhabitant, std::string socket_path)
      : listener_(std::move(listener)),
        network_(network),
        inhabitant_(inhabitant),
        socket_path_(std::move(socket_path)) {
    posix::set_timeouts(listener_, 1s);
  }

  void operator()() {
    while (true) {
      const posix::Descriptor connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (connection) {
        serve(connection);
        continue;
      }
      if (errno != EAGAIN) std::this_thread::sleep_for(100ms);
      // An open connection would keep the daemon from ever being idle.
      daemon_ = {};
      if (!is_inhabited()) return;
    }
  }

 private:
  // A client that gets no greeting turns to a daemon of its own.
  void serve(const posix::Descriptor& connection) {
    const pid_t client = posix::peer_of(connection).pid;
    if (client <= 0) return;
    const abi::Request admit = {.abi = abi::kAbiId, .op = abi::Op::kAdmit, .address = container_number(client)};
    const auto pass_on = [&] {
      return posix::send_some(daemon_, posix::bytes_of(admit), connection.get()) == sizeof admit;
    };
    if (pass_on() || (reconnect() && pass_on())) greet(connection, client);
  }

  bool reconnect() {
    try {
      daemon_ = posix::connect_to(socket_path_);
      posix::set_timeouts(daemon_, 2s);
    } catch (const std::system_error& error) {
      std::fprintf(stderr, "transom-broker: %s\n", error.what());
      daemon_ = {};
    }
    return static_cast<bool>(daemon_);
  }

  bool is_inhabited() {
    if (network_of(inhabitant_) == network_) return true;
    inhabitant_ = inhabited_networks()[network_];
    return inhabitant_ != 0;
  }

  posix::Descriptor listener_;
  Network network_;
  pid_t inhabitant_;
  std::string socket_path_;
  posix::Descriptor daemon_;
};

// In the calling thread's namespace. Empty if the name is taken, as it is where the door is open already.
posix::Descriptor listen_here(Where where) {
  if (where == Where::kWhereWanted && !posix::has_abstract_datagram_socket(name_of(abi::kWantedSocket)))
    return {};
  return posix::listen_abstract(name_of(abi::kBrokerSocket));
}

}  // namespace

void open_doors(Where where, const std::string& socket_path) {
  static const posix::Descriptor home = posix::open_file("/proc/self/ns/net", O_RDONLY);
  for (const auto& [network, inhabitant] : inhabited_networks()) {
    if (setns(open_network(inhabitant, network).get(), CLONE_NEWNET) != 0) continue;
    posix::Descriptor listener = listen_here(where);
    // A thread, like a socket, keeps the namespace that it was made in.
    posix::check(setns(home.get(), CLONE_NEWNET), "cannot return to the broker's own namespace");
    if (!listener) continue;
    try {
      std::thread(Door(std::move(listener), network, inhabitant, socket_path)).detach();
    } catch (const std::system_error& error) {
      std::fprintf(stderr, "transom-broker: no thread for a container: %s\n", error.what());
    }
  }
}

}  // namespace transom::broker
