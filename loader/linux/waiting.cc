// poll, select, epoll and the other calls that wait, perhaps under a signal mask of their own.
#include <sys/epoll.h>
#include <sys/time.h>

#include <algorithm>
#include <tuple>

#include "loader/base/guest_copy.h"
#include "loader/linux/calls.h"
#include "loader/linux/deferred_signals.h"
#include "loader/linux/epoll_event.h"
#include "loader/linux/host_call.h"
#include "loader/linux/signals.h"

namespace transom::os {
namespace {

struct MaskAndSize {
  Address mask;
  uint64_t size;
};

// One wait reports no more. The rest stay ready for the next.
constexpr int kMostEpollEvents = 1 << 16;

// One of them may be a signalfd.
template <typename Wait>
long wait_for_descriptors(Address mask, uint64_t mask_size, Wait wait) {
  return wait_under_mask(mask, mask_size,
                         [&](const SignalSet* host_mask) { return showing_deferred(host_mask, wait); });
}

template <typename Wait>
long wait_under_indirect_mask(Address mask_and_size, Wait wait) {
  const auto guest = mask_and_size == 0 ? MaskAndSize{} : read_guest<MaskAndSize>(mask_and_size);
  if (!guest) return -EFAULT;
  return wait_for_descriptors(guest->mask, guest->size, [&](const SignalSet* mask) {
    const MaskAndSize host = {to_address(mask), sizeof *mask};
    return wait(&host);
  });
}

// The host's events are the larger, so they cannot be gathered in the guest's buffer.
long wait_for_events(long number, int epoll, Address events, int capacity, uint64_t timeout, Address mask,
                     uint64_t mask_size) {
  if (capacity <= 0 || static_cast<size_t>(capacity) > INT32_MAX / sizeof(GuestEpollEvent)) return -EINVAL;
  Array<epoll_event>& host = thread_data().epoll_events;
  const int wanted = std::min(capacity, kMostEpollEvents);
  host.resize(0);  // so that growing copies nothing
  host.resize(wanted);
  const long count = wait_for_descriptors(mask, mask_size, [&](const SignalSet* host_mask) {
    return host_call(number, epoll, host.begin(), wanted, timeout, host_mask, sizeof *host_mask);
  });
  for (long i = 0; i < count; ++i) {
    const GuestEpollEvent event = {host[i].events, host[i].data.u64};
    if (!write_guest(events + i * sizeof event, event)) return i == 0 ? -EFAULT : i;
  }
  return count;
}

// Runs sleep(time, left).
template <typename Sleep>
long sleep_for(Address time, Address left, Sleep sleep) {
  runtime::Thread& thread = runtime::current_thread();
  TimeLeft& kept = thread_data(thread).time_left;
  const Address own = to_address(&kept.time);
  const long result = sleep(kept.is_of_call(thread) ? own : time, left != 0 ? left : own);
  if (result == kRestart) return result;
  kept.note_result(thread, result);
  if (left != 0 && kept.is_of_call(thread)) kept.time = read_guest<timespec>(left).value_or(timespec{});
  return result;
}

}  // namespace

long sys_nanosleep(Address time, Address left) {
  return sleep_for(time, left, [](Address from, Address to) { return host_call(SYS_nanosleep, from, to); });
}

long sys_clock_nanosleep(int clock, int flags, Address time, Address left) {
  const auto sleep = [&](Address from, Address to) {
    return host_call(SYS_clock_nanosleep, clock, flags, from, to);
  };
  return (flags & TIMER_ABSTIME) != 0 ? sleep(time, left) : sleep_for(time, left, sleep);
}

long sys_pause() { return host_call(SYS_ppoll, nullptr, 0, nullptr, nullptr); }

long sys_poll(Address fds, unsigned count, int milliseconds) {
  if (milliseconds < 0) return sys_ppoll(fds, count, 0, 0, 0);
  runtime::Thread& thread = runtime::current_thread();
  TimeLeft& left = thread_data(thread).time_left;
  if (!left.is_of_call(thread)) left.time = {milliseconds / 1000, milliseconds % 1000 * 1'000'000L};
  const long result = sys_ppoll(fds, count, to_address(&left.time), 0, 0);
  if (result != kRestart) left.note_result(thread, result);
  return result;
}

long sys_ppoll(Address fds, unsigned count, Address timeout, Address mask, uint64_t mask_size) {
  return wait_for_descriptors(mask, mask_size, [&](const SignalSet* host_mask) {
    return host_call(SYS_ppoll, fds, count, timeout, host_mask, sizeof *host_mask);
  });
}

long sys_select(int count, Address readable, Address writable, Address exceptional, Address timeout) {
  if (timeout == 0) return sys_pselect6(count, readable, writable, exceptional, 0, 0);
  const auto coarse = read_guest<timeval>(timeout);
  if (!coarse) return -EFAULT;
  timespec left = {0, coarse->tv_usec % 1'000'000 * 1000};
  if (__builtin_add_overflow(coarse->tv_sec, coarse->tv_usec / 1'000'000, &left.tv_sec)) return -EINVAL;
  const long result = sys_pselect6(count, readable, writable, exceptional, to_address(&left), 0);
  // Like the kernel, put up with a timeout in read-only memory.
  if (result != -EINVAL) std::ignore = write_guest(timeout, timeval{left.tv_sec, left.tv_nsec / 1000});
  return result;
}

long sys_pselect6(int count, Address readable, Address writable, Address exceptional, Address timeout,
                  Address mask_and_size) {
  return wait_under_indirect_mask(mask_and_size, [&](const MaskAndSize* host) {
    return host_call(SYS_pselect6, count, readable, writable, exceptional, timeout, host);
  });
}

long sys_io_pgetevents(uint64_t context, long least, long most, Address events, Address timeout,
                       Address mask_and_size) {
  return wait_under_indirect_mask(mask_and_size, [&](const MaskAndSize* host) {
    return host_call(SYS_io_pgetevents, context, least, most, events, timeout, host);
  });
}

long sys_epoll_create(int size) { return size <= 0 ? -EINVAL : sys(SYS_epoll_create1, 0); }

long sys_epoll_ctl(int epoll, int operation, int fd, Address event) {
  const auto guest = operation == EPOLL_CTL_DEL ? GuestEpollEvent{} : read_guest<GuestEpollEvent>(event);
  if (!guest) return -EFAULT;
  const epoll_event host = guest->for_host();
  return sys(SYS_epoll_ctl, epoll, operation, fd, &host);
}

long sys_epoll_wait(int epoll, Address events, int capacity, int milliseconds) {
  return sys_epoll_pwait(epoll, events, capacity, milliseconds, 0, 0);
}

long sys_epoll_pwait(int epoll, Address events, int capacity, int milliseconds, Address mask,
                     uint64_t mask_size) {
  return wait_for_events(SYS_epoll_pwait, epoll, events, capacity, milliseconds, mask, mask_size);
}

long sys_epoll_pwait2(int epoll, Address events, int capacity, Address timeout, Address mask,
                      uint64_t mask_size) {
  return wait_for_events(SYS_epoll_pwait2, epoll, events, capacity, timeout, mask, mask_size);
}

}  // namespace transom::os
