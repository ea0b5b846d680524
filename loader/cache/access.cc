#include "loader/cache/access.h"

#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <ctime>

#include "loader/abi/protocol.h"
#include "loader/base/descriptor.h"
#include "loader/cache/connection.h"
#include "loader/cache/location.h"

namespace transom::cache {
namespace {

// High enough to be out of the way, and low enough not to grow the kernel's table much.
constexpr rlim_t kUsualLimit = 1024;

int duplicate_high(int fd) {
  rlimit limit = {};
  sys(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &limit);
  for (rlim_t from = std::min(limit.rlim_cur, kUsualLimit); from > 0; --from) {
    const long result = sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, from - 1);
    if (result != -EMFILE) return failed(result) ? -1 : static_cast<int>(result);
  }
  return -1;
}

}  // namespace

void secure_access() {
  auto& descriptors = held().descriptors;
  // The daemon sends nothing on it, so any event means that the daemon has gone.
  pollfd connection = {descriptors[Held::kConnection], POLLIN, 0};
  timespec no_wait = {};
  if (connection.fd < 0 || sys(SYS_ppoll, &connection, 1, &no_wait) > 0) {
    if (const int fresh = duplicate_high(connect().get()); fresh >= 0) {
      const Descriptor dead(std::exchange(descriptors[Held::kConnection], fresh));
      const abi::Request keep = {.abi = abi_id(), .op = abi::Op::kConnect};
      send_all(fresh, &keep, sizeof keep);
    }
  }
  if (descriptors[Held::kLoader] < 0) {
    descriptors[Held::kLoader] = duplicate_high(Descriptor::open(kLoaderPath, O_PATH).get());
  }
}

void prepare_for_descriptor_limit(unsigned long limit) {
  constexpr unsigned long kEnough = 8;
  const long process = sys(SYS_getpid);
  if (limit >= kEnough || held().last_resort_owner == process) return;
  if (const int fresh = duplicate_high(connect().get()); fresh >= 0) {
    const Descriptor inherited(std::exchange(held().descriptors[Held::kLastResort], fresh));
    held().last_resort_owner = process;
  }
}

int next_held_descriptor(unsigned from) {
  unsigned lowest = -1U;
  for (const unsigned fd : held().descriptors) {
    if (fd >= from) lowest = std::min(lowest, fd);
  }
  return static_cast<int>(lowest);
}

void vacate_descriptor(int fd) {
  for (int& descriptor : held().descriptors) {
    if (fd < 0 || descriptor != fd) continue;
    descriptor = duplicate_high(fd);
    sys(SYS_close, fd);
  }
}

void keep_descriptors_across_exec(bool keep) {
  for (const int fd : held().lasting()) {
    if (fd >= 0) sys(SYS_fcntl, fd, F_SETFD, keep ? 0 : FD_CLOEXEC);
  }
}

}  // namespace transom::cache
