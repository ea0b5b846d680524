#pragma once

#include <sys/epoll.h>

#include <cstdint>

namespace transom::os {

// Only x86-64 packs it.
struct [[gnu::packed]] GuestEpollEvent {
  uint32_t events;
  uint64_t data;

  [[nodiscard]] epoll_event for_host() const { return {events, {.u64 = data}}; }
};

}  // namespace transom::os
