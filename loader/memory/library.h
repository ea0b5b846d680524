// Saves four system calls for each library that a dynamic linker maps.
//
// The linker asks for the file's status, maps the whole file, maps each segment over that, and closes the file.
// The status serves to find the image too. The host never runs guest code, so a read-only segment that already
// lies in its place needs to change only in the table. All that is sound while the descriptor cannot have
// changed: in a solo process that has only read and mapped the file since.
#pragma once

#include <cstdint>

#include "loader/code/module_file.h"
#include "loader/space/space.h"

namespace transom::memory {

class LibraryMapping {
 public:
  [[nodiscard]] bool is_under_way() const { return source_.fd >= 0; }

  [[nodiscard]] bool is_of(int fd) const { return source_.fd == fd; }

  // The guest has asked for the status of this descriptor.
  void note_status(int fd, const struct stat& status);
  // Of the file that is under way. It need not be known.
  [[nodiscard]] const code::ModuleFile& status() const { return status_; }

  // Maps anywhere, as Space::map_anywhere does.
  long map_whole(Space& space, uint64_t size, const Source& source, const Placement& placement);
  // Maps at a fixed address, as Space::map_over does.
  long map_part(Space& space, Range range, const Source& source);

  // Call it before any system call but mmap, or pread of the file. Says whether it has closed `closing`, along
  // with the image's file.
  bool finish(int closing = -1);

 private:
  Source source_ = {.protection = 0, .flags = 0, .fd = -1};
  code::ModuleFile status_;
  uint64_t start_ = 0;
  Range untouched_;
};

inline constinit LibraryMapping library_mapping;

}  // namespace transom::memory
