#include "daemon/posix/socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include "daemon/posix/files.h"

namespace transom::posix {
namespace {

// Calls bind or connect, by way of the open directory if the path does not fit an address.
int reach(decltype(&connect) call, const Descriptor& socket, std::string path) {
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  Descriptor directory;
  if (path.size() >= sizeof address.sun_path) {
    directory = Descriptor(open(parent_of(path).c_str(), O_PATH | O_CLOEXEC));
    if (!directory) return -1;
    path = directory.proc_path() + "/" + std::string(last_component(path));
  }
  const size_t length = path.copy(address.sun_path, sizeof address.sun_path - 1);
  // qemu-user would make a zero here part of an abstract name.
  if (path.starts_with('\0')) address.sun_path[length] = '-';
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + length);
}

}  // namespace

Descriptor listen_at(const std::string& path) {
  Descriptor listener(check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  unlink(path.c_str());
  check(reach(bind, listener, path), "cannot create " + path);
  check(chmod(path.c_str(), 0666), path);
  check(listen(listener.get(), SOMAXCONN), path);
  return listener;
}

Descriptor connect_to(const std::string& path) {
  Descriptor connection(check(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  // A listener that has stopped accepting holds connect() up once its queue is full.
  constexpr timeval kPatience = {.tv_sec = 20, .tv_usec = 0};
  check(setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &kPatience, sizeof kPatience), "setsockopt");
  if (reach(connect, connection, path) == 0) return connection;
  if (errno != ENOENT && errno != ECONNREFUSED) check(-1, "cannot connect to " + path);
  return {};
}

Descriptor listen_abstract(const std::string& name) {
  Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return reach(bind, listener, name) == 0 && listen(listener.get(), SOMAXCONN) == 0 ? std::move(listener)
                                                                                    : Descriptor();
}

bool has_abstract_datagram_socket(const std::string& name) {
  return reach(connect, Descriptor(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)), name) == 0;
}

ucred peer_of(const Descriptor& socket) {
  ucred peer = {.pid = 0, .uid = -1U, .gid = -1U};
  socklen_t size = sizeof peer;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

void set_timeouts(const Descriptor& socket, std::chrono::seconds limit) {
  const timeval time = {.tv_sec = limit.count(), .tv_usec = 0};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(socket.get(), SOL_SOCKET, option, &time, sizeof time);
}

Message::Message(std::span<const uint8_t> bytes, int passed)
    : part_{const_cast<uint8_t*>(bytes.data()), bytes.size()} {
  if (passed < 0) return;
  add_control();
  cmsghdr* rights = CMSG_FIRSTHDR(&header_);
  rights->cmsg_len = CMSG_LEN(sizeof passed);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &passed, sizeof passed);
}

Message::Message(std::span<uint8_t> bytes, const Descriptor& received) : part_{bytes.data(), bytes.size()} {
  if (!received) add_control();
}

// Space for exactly one descriptor: the kernel drops any others.
void Message::add_control() {
  header_.msg_control = control_.data();
  header_.msg_controllen = CMSG_LEN(sizeof(int));
}

void Message::take_descriptor(Descriptor& received) {
  const cmsghdr* rights = CMSG_FIRSTHDR(&header_);
  if (rights == nullptr || rights->cmsg_len != CMSG_LEN(sizeof(int))) return;
  // Whoever passed this socket on can have set SO_PASSPIDFD, and that descriptor must be closed too.
  constexpr int kPidDescriptor = 4;  // SCM_PIDFD, of Linux 6.5
  if (rights->cmsg_type != SCM_RIGHTS && rights->cmsg_type != kPidDescriptor) return;
  int number = -1;
  std::memcpy(&number, CMSG_DATA(rights), sizeof number);
  Descriptor arrived(number);
  if (rights->cmsg_type == SCM_RIGHTS) received = std::move(arrived);
}

ssize_t send_some(const Descriptor& socket, std::span<const uint8_t> bytes, int passed, int flags) {
  return sendmsg(socket.get(), Message(bytes, passed).header(), flags | MSG_NOSIGNAL);
}

ssize_t receive_some(const Descriptor& socket, std::span<uint8_t> bytes, Descriptor& received, int flags) {
  Message message(bytes, received);
  const ssize_t count = recvmsg(socket.get(), message.header(), flags | MSG_CMSG_CLOEXEC);
  if (count > 0) message.take_descriptor(received);
  return count;
}

}  // namespace transom::posix
