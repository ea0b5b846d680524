#pragma once

#include <cstdint>
#include <ctime>

namespace transom::os {

// x86-64's struct stat.
struct GuestStat {
  uint64_t device;
  uint64_t inode;
  uint64_t links;
  uint32_t mode;
  uint32_t user;
  uint32_t group;
  uint32_t padding;
  uint64_t special_device;
  int64_t size;
  int64_t block_size;
  int64_t blocks;
  timespec accessed;
  timespec modified;
  timespec changed;
  uint64_t unused[3];
};
static_assert(sizeof(GuestStat) == 144);

}  // namespace transom::os
