#pragma once

#include <string>

#include "daemon/posix/descriptor.h"

namespace transom::ctl {

// A folder in $TMPDIR or /var/tmp that nobody else may enter. A child process removes it, so it goes even if
// this one is killed or gives up its rights. Make it before starting any thread.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
  posix::Descriptor lifeline_;
  pid_t cleaner_;
};

}  // namespace transom::ctl
