#include "loader/runtime/split_lock.h"

#include <sys/socket.h>

#include <ctime>

#include "loader/cache/channel.h"
#include "loader/runtime/pause.h"

namespace transom::runtime {
namespace {

// After about two seconds the holder is taken to be stopped, or no guest at all.
constexpr int kMaxTries = 20'000;
constexpr timespec kPause = {0, 50'000};

// An abstract socket's name is a lock that needs no file and dies with its holder. All processes that map a
// byte agree on its offset in the page.
Descriptor take_name(uint64_t boundary) {
  Descriptor socket(sys(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC));
  const Text<32> name('\0', "transom-split-lock-", Hex{boundary % kGuestPageSize});
  for (int tries = 0; tries < kMaxTries && cache::bind_to(socket.get(), name.view()) == -EADDRINUSE; ++tries) {
    sys(SYS_nanosleep, &kPause);
  }
  return socket;
}

}  // namespace

SplitLock::SplitLock(const code::ProcessMemory& memory, Range access) {
  pause_other_threads(memory.readers);
  const auto is_shared = [&](uint64_t address) { return memory.space.regions.find(address)->shared; };
  if (is_shared(access.begin) || is_shared(access.end - 1))
    name_.emplace(-1, [&] { return take_name(align_up(access.begin, 16)); });
}

}  // namespace transom::runtime
