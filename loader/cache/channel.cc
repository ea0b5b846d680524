#include "loader/cache/channel.h"

#include <poll.h>
#include <sys/un.h>

#include <ctime>

namespace transom::cache {
namespace {

constexpr timespec kCheckAfter = {2, 0};
constexpr timespec kGiveUpAfter = {5, 0};

// A control message that carries one descriptor.
struct Rights {
  size_t length = CMSG_LEN(sizeof(int));
  int level = SOL_SOCKET;
  int type = SCM_RIGHTS;
  int fd = -1;
  int padding = 0;
};
static_assert(sizeof(Rights) == CMSG_SPACE(sizeof(int)));

long call_with_address(long number, int socket, std::string_view name) {
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  if (name.size() >= sizeof address.sun_path) return -ENAMETOOLONG;
  std::memcpy(address.sun_path, name.data(), name.size());
  // qemu-user would make a zero here part of an abstract name.
  address.sun_path[name.size()] = name.starts_with('\0') ? '-' : '\0';
  return sys_retry(number, socket, &address, offsetof(sockaddr_un, sun_path) + name.size());
}

msghdr message_of(iovec& bytes, Rights* rights) {
  msghdr message = {};
  message.msg_iov = &bytes;
  message.msg_iovlen = 1;
  message.msg_control = rights;
  message.msg_controllen = rights != nullptr ? sizeof *rights : 0;
  return message;
}

void advance(iovec& rest, size_t count) {
  rest = {static_cast<char*>(rest.iov_base) + count, rest.iov_len - count};
}

}  // namespace

Descriptor connect_to(std::string_view name) {
  Descriptor socket(sys(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket.valid()) return socket;
  const long result = call_with_address(SYS_connect, socket.get(), name);
  return failed(result) ? Descriptor(result) : std::move(socket);
}

long bind_to(int socket, std::string_view name) { return call_with_address(SYS_bind, socket, name); }

ucred peer_of(int socket) {
  ucred peer = {.pid = 0, .uid = -1U, .gid = -1U};
  socklen_t size = sizeof peer;
  sys(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

long Channel::await(short events) const {
  for (;;) {
    pollfd wanted = {socket, events, 0};
    // The kernel leaves the remaining time here, so a stream of signals does not prolong the wait.
    timespec limit = is_alive != nullptr ? kCheckAfter : kGiveUpAfter;
    const long ready = sys_retry(SYS_ppoll, &wanted, 1, &limit);
    // EINVAL: RLIMIT_NOFILE is 0, and the caller has to spin.
    if (ready != 0) return failed(ready) && ready != -EINVAL ? ready : 0;
    if (is_alive == nullptr || !is_alive()) return -ETIMEDOUT;
  }
}

long Channel::send(const void* bytes, size_t size, int fd) const {
  iovec rest = {const_cast<void*>(bytes), size};
  Rights rights = {.fd = fd};
  while (rest.iov_len != 0) {
    const msghdr message = message_of(rest, rights.fd >= 0 ? &rights : nullptr);
    long sent = sys(SYS_sendmsg, socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent == -EAGAIN) sent = await(POLLOUT);
    if (failed(sent)) return sent;
    if (sent != 0) rights.fd = -1;
    advance(rest, sent);
  }
  return 0;
}

long Channel::receive(void* bytes, size_t size, Descriptor* fd) const {
  iovec rest = {bytes, size};
  while (rest.iov_len != 0) {
    if (const long error = await(POLLIN)) return error;
    Rights rights;
    msghdr message = message_of(rest, fd != nullptr ? &rights : nullptr);
    const long received = sys(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
    if (received == -EAGAIN) continue;
    if (received <= 0) return received == 0 ? -ECONNRESET : received;
    if (fd != nullptr) {
      if (message.msg_flags & MSG_CTRUNC) return -EMFILE;
      if (message.msg_controllen != 0) *fd = Descriptor(rights.fd);
    }
    advance(rest, received);
  }
  return 0;
}

}  // namespace transom::cache
