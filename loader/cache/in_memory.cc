#include "loader/cache/in_memory.h"

#include <sys/eventfd.h>
#include <sys/stat.h>

#include <ctime>

#include "loader/base/host.h"
#include "loader/cache/channel.h"
#include "loader/cache/location.h"
#include "loader/cache/start_daemon.h"

namespace transom::cache {
namespace {

constexpr int kTriesForStart = 300;

using Name = Text<96>;

// Containers that share a network share these names too, so the root folder tells them apart.
Name abstract_name() {
  struct stat root = {};
  sys(SYS_newfstatat, AT_FDCWD, "/", &root);
  return Name('\0', "transom/", build_name(), '/', sys(SYS_geteuid), '/', Hex{root.st_dev}, '-',
              Hex{root.st_ino});
}

bool is_in_this_container(int socket) {
  const ucred peer = peer_of(socket);
  // All the users that a user namespace does not map look alike, so the signal has the last word.
  if (peer.uid != sys(SYS_geteuid) || peer.pid <= 0 || failed(sys(SYS_kill, peer.pid, 0))) return false;
  const Descriptor token(sys(SYS_eventfd2, 0, EFD_CLOEXEC));
  const Channel channel = {socket};
  char byte = 0;
  return !failed(sys(SYS_fcntl, token.get(), F_SETOWN, peer.pid)) &&
         !failed(channel.send(&byte, 1, token.get())) && !failed(channel.receive(&byte, 1)) &&
         sys(SYS_fcntl, token.get(), F_GETOWN) == sys(SYS_getpid);
}

}  // namespace

Descriptor connect_to_in_memory_daemon() {
  const Name name = abstract_name();
  Descriptor listener(sys(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC));
  // Whoever runs a set-user-ID program has chosen its limits, and must not choose them for that user's others.
  const bool may_share = !host.secure && has_room_for_daemon();
  bool has_name = false;
  // The name is taken first, so that of many processes only one starts the daemon.
  for (int tries = 0; tries < kTriesForStart; ++tries) {
    Descriptor found = connect_to(name.view());
    if (found.valid() && is_in_this_container(found.get())) return found;
    if (found.get() != -ECONNREFUSED || !may_share) break;
    has_name = bind_to(listener.get(), name.view()) == 0;
    if (has_name) break;
    timespec pause = {0, 10'000'000};
    sys_retry(SYS_nanosleep, &pause, &pause);
  }
  if (!has_name) listener = Descriptor();

  int ends[2] = {};
  if (const long error = sys(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
    return Descriptor(error);
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  const long result = start_in_memory_daemon(theirs.get(), listener.get());
  return failed(result) ? Descriptor(result) : std::move(ours);
}

}  // namespace transom::cache
