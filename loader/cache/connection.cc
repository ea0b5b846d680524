#include "loader/cache/connection.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "loader/abi/protocol.h"
#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/cache/access.h"
#include "loader/cache/location.h"

namespace transom::cache {
namespace {

// A control message that carries one descriptor.
struct Rights {
  size_t length = CMSG_LEN(sizeof(int));
  int level = SOL_SOCKET;
  int type = SCM_RIGHTS;
  int fd = -1;
  int padding = 0;
};
static_assert(sizeof(Rights) == CMSG_SPACE(sizeof(int)));

Descriptor connect_to(std::string_view path) {
  Descriptor socket(sys(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC));
  if (!socket.valid()) return socket;
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  std::memcpy(address.sun_path, path.data(), path.size());
  const long result = sys_retry(SYS_connect, socket.get(), &address, sizeof address);
  return failed(result) ? Descriptor(result) : std::move(socket);
}

Descriptor connect_to_private_cache() {
  Path path(location().directory, '/', build_name());
  Descriptor folder;
  if (path.size() + sizeof "/socket" > sizeof sockaddr_un::sun_path) {
    folder = Descriptor::open(path.c_str(), O_PATH | O_DIRECTORY);
    if (!folder.valid()) return folder;
    path = Path("/proc/self/fd/", folder.get());
  }
  return connect_to(path.append("/socket").view());
}

// The user who listens at the other end, even one who has gone; or an error.
long peer_of(int socket) {
  ucred peer = {};
  socklen_t size = sizeof peer;
  const long result = sys(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return failed(result) ? result : peer.uid;
}

// Whoever serves a socket chooses the code that runs here. Once a connection is held, the same path may lead to
// anyone's.
Descriptor if_trusted(Descriptor socket, int carrier) {
  if (!socket.valid() || (location().system && carrier < 0)) return socket;
  const long peer = peer_of(socket.get());
  const bool trusted = carrier >= 0 ? peer == peer_of(carrier) : peer == host.user || peer == sys(SYS_geteuid);
  return trusted && !failed(peer) ? std::move(socket) : Descriptor(-EPERM);
}

// Forked processes share the held connection, so it carries only one-way requests for others.
Descriptor connect_through(int carrier) {
  int ends[2] = {};
  if (const long result = sys(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends); failed(result)) {
    return Descriptor(result);
  }
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  const abi::Request request = {.abi = abi_id(), .op = abi::Op::kConnect};
  const long result = send_all(carrier, &request, sizeof request, theirs.get());
  return failed(result) ? Descriptor(result) : std::move(ours);
}

}  // namespace

Descriptor connect() {
  const int carrier = held().descriptors[Held::kConnection];
  if (carrier >= 0) {
    Descriptor socket = connect_through(carrier);
    if (socket.valid() || socket.get() == -EMFILE) return socket;
  }
  if (location().system) return if_trusted(connect_to(abi::kSystemSocket), carrier);
  if (location().directory == nullptr) fail_to_connect(-ENOENT);
  Descriptor socket = connect_to_private_cache();
  if (socket.get() == -ENOENT || socket.get() == -ECONNREFUSED) {
    if (const long result = start_daemon(); failed(result)) return Descriptor(result);
    socket = connect_to_private_cache();
  }
  return if_trusted(std::move(socket), carrier);
}

long send_all(int socket, const void* bytes, size_t size, int fd) {
  iovec rest = {const_cast<void*>(bytes), size};
  Rights rights = {.fd = fd};
  while (rest.iov_len != 0) {
    msghdr message = {};
    message.msg_iov = &rest;
    message.msg_iovlen = 1;
    if (rights.fd >= 0) {
      message.msg_control = &rights;
      message.msg_controllen = sizeof rights;
    }
    const long sent = sys_retry(SYS_sendmsg, socket, &message, MSG_NOSIGNAL);
    if (failed(sent)) return sent;
    rights.fd = -1;
    rest = {static_cast<char*>(rest.iov_base) + sent, rest.iov_len - sent};
  }
  return 0;
}

long receive_all(int socket, void* bytes, size_t size, Descriptor* fd) {
  iovec rest = {bytes, size};
  while (rest.iov_len != 0) {
    Rights rights;
    msghdr message = {};
    message.msg_iov = &rest;
    message.msg_iovlen = 1;
    if (fd != nullptr) {
      message.msg_control = &rights;
      message.msg_controllen = sizeof rights;
    }
    const long received = sys_retry(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC);
    if (received <= 0) return received == 0 ? -ECONNRESET : received;
    if (fd != nullptr) {
      if (message.msg_flags & MSG_CTRUNC) return -EMFILE;
      if (message.msg_controllen != 0) *fd = Descriptor(rights.fd);
    }
    rest = {static_cast<char*>(rest.iov_base) + received, rest.iov_len - received};
  }
  return 0;
}

void fail_to_connect(long error) {
  const Location& chosen = location();
  if (chosen.system) {
    fatal(kCannotRun, "cannot reach the service at ", abi::kSystemSocket, ": ", error_text(error));
  }
  if (chosen.directory == nullptr) {
    fatal(kCannotRun, "no cache: mount ", abi::kSystemSocket, " and ", abi::kSystemCache,
          " from the host, or set TRANSOM_CACHE_DIR");
  }
  if (error == -EPERM) fatal(kCannotRun, "the cache ", chosen.directory, " is served by another user");
  fatal(kCannotRun, "cannot reach the daemon of ", chosen.directory, ": ", error_text(error));
}

}  // namespace transom::cache
