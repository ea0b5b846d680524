#pragma once

#include <cstdint>

#include "loader/elf/executable.h"

namespace transom::elf {

struct Loaded {
  uint64_t bias = 0;
  uint64_t entry = 0;
  uint64_t program_headers = 0;
  uint64_t end = 0;
};

// Maps a file as the kernel would, with its image. A relocatable one goes at `hint` if it can. On failure, ends
// the process with a message.
Loaded load(const ElfFile& file, uint64_t hint);

}  // namespace transom::elf
