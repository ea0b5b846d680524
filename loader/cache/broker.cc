#include "loader/cache/broker.h"

#include <linux/futex.h>
#include <poll.h>

#include <climits>
#include <ctime>

#include "loader/abi/broker.h"
#include "loader/cache/channel.h"
#include "loader/cache/location.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's name
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[];

namespace transom::cache {
namespace {

// Each pause is a quarter longer than the last, which makes about four seconds in all.
constexpr long kFirstPause = 500'000;
constexpr long kLastPause = 800'000'000;

struct Credentials {
  size_t length = 0;
  int level = 0;
  int type = 0;
  ucred sender = {};
};
static_assert(sizeof(Credentials) == CMSG_SPACE(sizeof(ucred)));

// Moving a futex's waiters to the same futex counts them.
bool has_waiter(const char* word) { return sys(SYS_futex, word, FUTEX_CMP_REQUEUE, 0, 1, word, 0) > 0; }

Descriptor ring_and_connect(std::string_view name) {
  const char* const bell = __ehdr_start + abi::kBellOffset;
  if (!has_waiter(__ehdr_start + abi::kPresenceOffset) && !has_waiter(bell)) return Descriptor(-ECONNREFUSED);
  const Descriptor wanted(sys(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC));
  for (long nanoseconds = kFirstPause; nanoseconds < kLastPause; nanoseconds += nanoseconds / 4) {
    // Another loader may have the name, which does as well for as long as it lives.
    bind_to(wanted.get(), abi::AbstractName(abi_id(), abi::kWantedSocket).view());
    sys(SYS_futex, bell, FUTEX_WAKE, INT_MAX);
    timespec pause = {0, nanoseconds};
    sys_retry(SYS_nanosleep, &pause, &pause);
    if (Descriptor socket = connect_to(name); socket.get() != -ECONNREFUSED) return socket;
  }
  return Descriptor(-ECONNREFUSED);
}

bool is_greeted(int socket) {
  if (failed(Channel{socket}.await(POLLIN))) return false;
  const auto pass_credentials = [&](int on) {
    sys(SYS_setsockopt, socket, SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
  };
  uint64_t greeting = 0;
  iovec bytes = {&greeting, sizeof greeting};
  Credentials credentials;
  msghdr message = {};
  message.msg_iov = &bytes;
  message.msg_iovlen = 1;
  message.msg_control = &credentials;
  message.msg_controllen = sizeof credentials;
  pass_credentials(1);
  sys(SYS_recvmsg, socket, &message, MSG_DONTWAIT);
  pass_credentials(0);
  return greeting == abi_id() && credentials.level == SOL_SOCKET && credentials.type == SCM_CREDENTIALS &&
         credentials.sender.pid == sys(SYS_getpid);
}

}  // namespace

Descriptor connect_to_broker() {
  const abi::AbstractName name(abi_id(), abi::kBrokerSocket);
  Descriptor socket = connect_to(name.view());
  if (socket.get() == -ECONNREFUSED) socket = ring_and_connect(name.view());
  return !socket.valid() || is_greeted(socket.get()) ? std::move(socket) : Descriptor(-ECONNREFUSED);
}

}  // namespace transom::cache
