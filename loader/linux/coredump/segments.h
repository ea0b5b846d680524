// The guest's mappings, and how much of each belongs in a core.
#pragma once

#include <cstdint>

#include "loader/base/array.h"
#include "loader/base/bits.h"

namespace transom::os::coredump {

struct Segment {
  Range range;
  uint64_t dumped_size;  // from its start
  int protection;
  bool is_anonymous;  // and private, so that a page which was never touched holds zeros
  const char* file;   // or null
  uint64_t file_offset;
};

// As /proc/self/coredump_filter and MADV_DONTDUMP say. It opens files.
Array<Segment> find_segments();

}  // namespace transom::os::coredump
