#include "loader/cache/connection.h"

#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <ctime>

#include "loader/abi/protocol.h"
#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/cache/access.h"
#include "loader/cache/broker.h"
#include "loader/cache/in_memory.h"
#include "loader/cache/own_descriptors.h"
#include "loader/cache/start_daemon.h"

namespace transom::cache {
namespace {

constexpr int kMaxTries = 60;
constexpr int kTriesForRestart = 30;  // about four seconds
constexpr int kMaxFailedStarts = 4;
constexpr long kLongestPause = 250'000'000;

// If so, that daemon knows this process's modules, and is worth a wait while it restarts.
constinit std::atomic<bool> was_served = false;

Descriptor connect_to_private_cache() {
  Path path(location().directory, '/', build_name());
  Descriptor folder;
  if (path.size() + sizeof "/socket" > sizeof sockaddr_un::sun_path) {
    folder = Descriptor::open(path.c_str(), O_PATH | O_DIRECTORY);
    if (!folder.valid()) return folder;
    path = Path("/proc/thread-self/fd/", folder.get());
  }
  return connect_to(path.append("/socket").view());
}

Descriptor connect_or_start_private_daemon() {
  Descriptor socket = connect_to_private_cache();
  if (socket.get() != -ENOENT && socket.get() != -ECONNREFUSED) return socket;
  if (!has_room_for_daemon()) return Descriptor(-EFBIG);
  const long result = start_private_daemon();
  return failed(result) ? Descriptor(result) : connect_to_private_cache();
}

// Whoever serves a socket chooses the code that runs here. Once the guest is confined, the same path may lead
// to anyone's.
Descriptor if_trusted(Descriptor socket) {
  if (!socket.valid() || (location().route == Route::kSocket && !held().confined)) return socket;
  const uint32_t peer = peer_of(socket.get()).uid;
  const bool trusted = held().confined ? peer == held().server : peer == host.user || peer == sys(SYS_geteuid);
  return trusted && peer != -1U ? std::move(socket) : Descriptor(-EPERM);
}

// Forked processes share the held connection, so it carries only one-way requests for others.
Descriptor connect_through(int carrier) {
  int ends[2] = {};
  if (const long error = sys(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
    return Descriptor(error);
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  const abi::Request request = {.abi = abi_id(), .op = abi::Op::kConnect};
  const long result = Channel{carrier}.send(&request, sizeof request, theirs.get());
  return failed(result) ? Descriptor(result) : std::move(ours);
}

Descriptor connect() {
  if (const int carrier = held().descriptors[Held::kConnection]; carrier >= 0) {
    Descriptor socket = connect_through(carrier);
    if (socket.valid() || socket.get() == -EMFILE || socket.get() == -ETIMEDOUT) return socket;
  }
  switch (location().route) {
    case Route::kSocket: return if_trusted(connect_to(abi::kSystemSocket));
    case Route::kBroker: return connect_to_broker();
    case Route::kPrivate: return if_trusted(connect_or_start_private_daemon());
    case Route::kInMemory: break;
  }
  return connect_to_in_memory_daemon();
}

// A daemon that is only busy answers this at once. Any other failure shows on the waiting connection too.
bool daemon_is_alive() {
  const Descriptor socket = connect();
  if (!socket.valid()) return socket.get() != -ETIMEDOUT && socket.get() != -EAGAIN;
  const Channel channel = {socket.get()};
  const abi::Request request = {.abi = abi_id(), .op = abi::Op::kStatus};
  abi::Reply reply;
  channel.send(&request, sizeof request);
  return channel.receive(&reply, sizeof reply) != -ETIMEDOUT;
}

// The cache's folder or the nearest above it must be the user's, and the home must exist.
bool may_use_home() {
  if (location().directory == nullptr || held().confined) return false;
  if (with_own_descriptors(-1, [] { return long{has_daemon_file()}; }) != 1) return false;
  Path folder(location().directory);
  for (int level = 0; level < 3 && !folder.empty(); ++level, folder.truncate(folder.view().rfind('/'))) {
    struct stat status;
    if (failed(sys(SYS_newfstatat, AT_FDCWD, folder.c_str(), &status))) continue;
    return status.st_uid == sys(SYS_geteuid) && !failed(sys(SYS_faccessat, AT_FDCWD, folder.c_str(), W_OK));
  }
  return false;
}

// A cache that the user has named is given up only for causes that are no mistake in it.
bool may_leave_private_cache(long error) {
  return !location().named || held().confined || error == -ETIMEDOUT || error == -EFBIG ||
         error == -EAFNOSUPPORT;
}

Route route_after(Route route, long error) {
  // Both ways to the system service end at the same daemon.
  if (error == -ETIMEDOUT || error == -EPROTO) return Route::kInMemory;
  if (route == Route::kSocket) return Route::kBroker;
  return route == Route::kBroker && may_use_home() ? Route::kPrivate : Route::kInMemory;
}

}  // namespace

long converse(int needed, FunctionRef<long(const Channel&)> talk) {
  return with_own_descriptors(needed, [&]() -> long {
    const Route route = location().route;
    const Descriptor socket = connect();
    if (!socket.valid()) return socket.get();
    const long result = talk({socket.get(), daemon_is_alive});
    if (failed(result)) return result;
    was_served = true;
    // Images from the home would be of modules that this daemon has never seen.
    if (route == Route::kBroker) location().directory = nullptr;
    return result;
  });
}

bool has_been_served() { return was_served; }

uint32_t server_of(const Channel& channel) {
  const ucred peer = peer_of(channel.socket);
  // A connection that came through the held one is a pair that this process made.
  return peer.pid == sys(SYS_getpid) ? held().server : peer.uid;
}

bool Retry::is_worth_waiting(long error) const {
  if (error == -ECONNRESET || error == -EPIPE || error == -EAGAIN || error == -EBUSY) return tries_ < kMaxTries;
  // The daemon has said why. One that was killed may do better next time.
  if (error == -ECHILD)
    return failed_starts_ < kMaxFailedStarts && (location().named || route_ != Route::kPrivate);
  if (error != -ECONNREFUSED && error != -ENOENT) return false;
  return (route_ == Route::kPrivate ? !held().confined : was_served.load()) && tries_ < kTriesForRestart;
}

bool Retry::after(long error) {
  ++tries_;
  if (error == -ECHILD) ++failed_starts_;
  if (location().route == route_ && is_worth_waiting(error)) {
    timespec pause = {0, std::min(long{tries_ - 1} * tries_ * 500'000, kLongestPause)};
    sys_retry(SYS_nanosleep, &pause, &pause);
    return true;
  }
  // Another thread may have moved on meanwhile.
  if (location().route == route_) {
    if (error == -EMFILE || error == -ECONNRESET) return false;
    if (route_ == Route::kPrivate && !may_leave_private_cache(error)) return false;
    // A stopped in-memory daemon is replaced by another.
    if (route_ == Route::kInMemory && (error != -ETIMEDOUT || ++failed_starts_ == kMaxFailedStarts))
      return false;
    drop_connection();
    was_served = false;
    location().route = route_after(route_, error);
  }
  route_ = location().route;
  tries_ = 0;
  return true;
}

void fail_to_connect(long error) {
  const Location& chosen = location();
  if (error == -ECHILD) exit_process(kCannotRun);
  if (error == -ECONNRESET) {
    fatal(kCannotRun, "the daemon ended each of the ", kMaxTries, " times that it was asked for the same code");
  }
  if (error == -EPROTO) fatal(kCannotRun, "the daemon is of another version of Transom");
  if (error == -ENOPKG)
    fatal(kCannotRun, "no transomd beside this build of the loader, and none built into it");
  if (chosen.route != Route::kPrivate) fatal(kCannotRun, "cannot reach or start a daemon: ", error_text(error));
  if (error == -EPERM) fatal(kCannotRun, "the cache ", chosen.directory, " is served by another user");
  fatal(kCannotRun, "cannot reach the daemon of ", chosen.directory, ": ", error_text(error));
}

}  // namespace transom::cache
