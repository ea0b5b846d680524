// Saves three system calls for each library that a dynamic linker maps.
//
// The linker maps the whole file, maps each segment over that, and closes the file. The host never runs guest
// code, so a read-only segment that already lies in its place needs to change only in the table. That is sound
// while the descriptor cannot have changed: in a solo process that has made no other call since.
#pragma once

#include <cstdint>

#include "loader/memory/space.h"

namespace transom::memory {

class LibraryMapping {
 public:
  [[nodiscard]] bool is_under_way() const { return source_.fd >= 0; }

  [[nodiscard]] bool is_of(int fd) const { return source_.fd == fd; }

  // Hold space.mutex around these two.
  // Maps anywhere, as map_anywhere does.
  long map_whole(uint64_t size, const Source& source, const Placement& placement);
  // Maps at a fixed address, as map_over does.
  long map_part(Range range, const Source& source);

  // Call it before any system call but mmap. Says whether it has closed `closing`, along with the image's file.
  bool finish(int closing = -1);

 private:
  Source source_ = {.protection = 0, .flags = 0, .fd = -1};
  uint64_t start_ = 0;
  Range untouched_;
};

inline constinit LibraryMapping library_mapping;

}  // namespace transom::memory
