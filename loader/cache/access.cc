#include "loader/cache/access.h"

#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <ctime>

#include "loader/abi/protocol.h"
#include "loader/cache/connection.h"
#include "loader/cache/location.h"
#include "loader/cache/start_daemon.h"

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

// A new descriptor has a low number for a moment.
void open_unseen(FunctionRef<void()> open) { held().shared ? process_hooks.while_alone(open) : open(); }

void replace_held(int slot, int fd) {
  const Descriptor old(std::atomic_ref(held().descriptors[slot]).exchange(fd));
}

// One with a high number, or an error.
long new_connection(uint64_t purpose) {
  Descriptor ours;
  Descriptor theirs;
  open_unseen([&] {
    int ends[2] = {-1, -1};
    sys(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    ours = Descriptor(duplicate_high(Descriptor(ends[0]).get()));
    theirs = Descriptor(duplicate_high(Descriptor(ends[1]).get()));
  });
  if (!ours.valid() || !theirs.valid()) return -EMFILE;
  const auto offer = [&](const Channel& channel) {
    const abi::Request request = {.abi = abi_id(), .op = abi::Op::kConnect, .address = purpose};
    held().server = server_of(channel);
    return channel.send(&request, sizeof request, theirs.get());
  };
  for (Retry retry;;) {
    const long result = converse(theirs.get(), offer);
    if (!failed(result)) return ours.release();
    if (!retry.after(result)) return result;
  }
}

}  // namespace

long hold_connection() {
  // The daemon sends nothing on it, so any event means that the daemon has gone.
  pollfd connection = {held().descriptors[Held::kConnection], POLLIN, 0};
  timespec no_wait = {};
  if (connection.fd >= 0 && sys(SYS_ppoll, &connection, 1, &no_wait) <= 0) return 0;
  const long fresh = new_connection(abi::kLasting);
  if (failed(fresh)) return fresh;
  replace_held(Held::kConnection, static_cast<int>(fresh));
  return 0;
}

void drop_connection() { replace_held(Held::kConnection, -1); }

void hold(int slot, FunctionRef<Descriptor()> open) {
  if (held().descriptors[slot] >= 0) return;
  open_unseen([&] {
    if (held().descriptors[slot] < 0) replace_held(slot, duplicate_high(open().get()));
  });
}

void hold_loader(const char* path) {
  hold(Held::kLoader, [&] { return Descriptor::open(path, O_PATH); });
}

void secure_access() {
  // The broker can be reached from under any root and as any user. Until it has answered, it may not be there.
  if (location().route != Route::kBroker || !has_been_served()) hold_connection();
  hold_loader(kLoaderPath);
  held().confined = true;
}

void prepare_for_child() {
  Location& chosen = location();
  if (chosen.under_reaper || !adopts_orphans()) return;
  if (chosen.route != Route::kSocket && (chosen.route != Route::kBroker || !has_been_served()))
    hold_connection();
  chosen.under_reaper = true;
}

void prepare_for_descriptor_limit(unsigned long limit) {
  constexpr unsigned long kEnough = 8;
  const long process = sys(SYS_getpid);
  if (limit >= kEnough || held().last_resort_owner == process) return;
  if (const long fresh = new_connection(0); !failed(fresh)) {
    replace_held(Held::kLastResort, static_cast<int>(fresh));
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

void hold_standard_error() {
  int& kept = held().descriptors[Held::kStandardError];
  if (kept < 0) kept = duplicate_high(STDERR_FILENO);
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
