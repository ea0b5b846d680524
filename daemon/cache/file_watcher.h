// Remembers which module a file holds, where its times cannot show that it is unchanged: on tmpfs, which lets a
// shared mapping write without moving them, and on disk images. An inotify watch names the inode itself, and
// reports each writer that has been; a lease shows that there is none now. Safe to call from many threads.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "daemon/posix/descriptor.h"
#include "loader/abi/cache_layout.h"

namespace transom::cache {

class FileWatcher {
 public:
  struct Sighting {
    std::optional<abi::ModuleId> module;
    int watch = -1;
    uint64_t period = 0;  // a stretch of time in which nobody could write the file
  };

  // Call it before the file is read. Throws Refusal like identify().
  Sighting look_at(const posix::Descriptor& file);
  // What was read after that.
  void remember(const Sighting& sighting, const abi::ModuleId& module);

 private:
  struct Entry {
    abi::FileIdentity identity;
    Sighting sighting;
  };

  void forget_written_files();

  std::mutex mutex_;  // for all that follows
  posix::Descriptor events_;
  std::map<int, Entry> entries_;  // by watch
  uint64_t last_period_ = 0;
};

}  // namespace transom::cache
