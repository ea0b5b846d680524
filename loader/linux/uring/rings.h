// The io_uring instances that this process has made. The loader holds nothing of them: it reads a submission
// queue through the guest's own mappings, so a ring ends when the guest is done with it.
#pragma once

#include <cstdint>
#include <optional>

#include "loader/linux/syscall_table.h"

namespace transom::os {

// A descriptor, or the calling thread's index for a ring that it has registered.
struct RingName {
  int number;
  bool is_registered;
};

struct Ring {
  uint64_t id = 0;
  int fd = -1;         // as it was made
  uint32_t flags = 0;  // the guest's, from io_uring_setup
  uint32_t capacity = 0;
  // Offsets in the queue.
  uint32_t head = 0;
  uint32_t tail = 0;
  uint32_t status = 0;
  uint32_t indices = 0;
  // Addresses, or 0 until they are mapped.
  uint64_t queue = 0;
  uint64_t entries = 0;
  std::optional<uint32_t> claimed_until = {};
};

// Entries that wait in a ring, which no other thread will touch until the kernel has taken them.
struct Claim {
  Ring ring;
  uint32_t first;
  uint32_t count;

  // 0 where the kernel will drop it.
  [[nodiscard]] uint64_t address_of(uint32_t index) const;
  // If the kernel has not taken them all.
  void give_up() const;
};

// Takes at most `wanted`, or all there are for a ring that the guest believes is polled. Nothing if the ring is
// unknown.
std::optional<Claim> claim_entries(RingName name, uint32_t wanted);

bool has_polled_rings();

// After each successful mmap, while kRings is watched.
void note_ring_mapping(const Arguments& words, uint64_t address);

}  // namespace transom::os
