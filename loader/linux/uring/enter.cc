// io_uring_enter. The host submits and waits in one call, unless entries have to be put back in between, or the
// wait is under a signal mask.
#include <linux/io_uring.h>

#include "loader/linux/calls.h"
#include "loader/linux/host_call.h"
#include "loader/linux/signals.h"
#include "loader/linux/uring/entries.h"

namespace transom::os {
namespace {

constexpr unsigned kKnownFlags = 0x3f;  // those of Linux 6.12

struct Request {
  int fd;
  unsigned least;
  unsigned flags;
  Address argument;
  uint64_t size;

  [[nodiscard]] bool waits() const { return (flags & IORING_ENTER_GETEVENTS) != 0; }
  [[nodiscard]] bool is_extended() const { return (flags & IORING_ENTER_EXT_ARG) != 0; }

  // A bad one shows no mask, and is left for the kernel to refuse.
  [[nodiscard]] io_uring_getevents_arg extension() const {
    if (!is_extended()) return {argument, static_cast<uint32_t>(size), 0, 0};
    const auto guest =
        size == sizeof(io_uring_getevents_arg) ? read_guest<io_uring_getevents_arg>(argument) : std::nullopt;
    return guest.value_or(io_uring_getevents_arg{});
  }
  [[nodiscard]] bool has_mask() const { return waits() && extension().sigmask != 0; }

  [[nodiscard]] long pass(unsigned count) const {
    return host_call(SYS_io_uring_enter, fd, count, least, flags, argument, size);
  }
  [[nodiscard]] long only_submit(unsigned count) const {
    return host_call(SYS_io_uring_enter, fd, count, 0, flags & IORING_ENTER_REGISTERED_RING);
  }
  [[nodiscard]] long only_wait() const;
};

long Request::only_wait() const {
  if (!has_mask()) return pass(0);
  io_uring_getevents_arg host = extension();
  std::optional<long> result;
  const long outcome = wait_under_mask(host.sigmask, host.sigmask_sz, [&](const SignalSet* mask) {
    host.sigmask = to_address(mask);
    result = Request{fd, least, flags, is_extended() ? to_address(&host) : host.sigmask, size}.pass(0);
    // If there are completions, a signal ends the wait with no error. It is still delivered under the mask.
    return *result == 0 ? -EINTR : *result;
  });
  return result.value_or(outcome);
}

}  // namespace

long sys_io_uring_enter(int fd, unsigned count, unsigned least, unsigned flags, Address argument,
                        uint64_t size) {
  if ((flags & ~kKnownFlags) != 0) return -EINVAL;
  Request request = {fd, least, flags, argument, size};
  if (count == 0 && !has_polled_rings()) return request.only_wait();
  const std::optional<Claim> claim = claim_entries({fd, (flags & IORING_ENTER_REGISTERED_RING) != 0}, count);
  if (!claim) {
    if (count == 0) return request.only_wait();
    // Another program made it, so its layout is unknown.
    const long error = request.only_submit(0);
    return error != 0 ? error : -EOPNOTSUPP;
  }
  const bool is_polled = (claim->ring.flags & IORING_SETUP_SQPOLL) != 0;
  // The kernel does not wait if it could submit less than it was asked to.
  if (!is_polled && claim->count < count) request.flags &= ~IORING_ENTER_GETEVENTS;

  long submitted = 0;
  bool at_once = false;
  {
    const ConvertedEntries entries(*claim);
    at_once = !entries.any() && !is_polled && !request.has_mask();
    submitted = at_once ? request.pass(claim->count) : request.only_submit(claim->count);
  }
  if (submitted != claim->count) claim->give_up();
  if (at_once || submitted < 0 || (submitted != claim->count && !is_polled)) return submitted;
  const long waited = request.waits() ? request.only_wait() : 0;
  if (is_polled) submitted = count;
  return submitted != 0 ? submitted : waited;
}

}  // namespace transom::os
