#pragma once

#include <fcntl.h>

#include <string>

#include "daemon/posix/files.h"

namespace transom::service {

// A file beside an image that grows by a byte with each compilation that starts, and goes when one returns. If
// a module kills the daemon, this keeps every later daemon from trying it unasked.
class CrashCount {
 public:
  explicit CrashCount(const std::string& image_path) : path_(image_path + ".attempts") {
    const posix::Descriptor file = posix::open_file(path_, O_WRONLY | O_CREAT, 0600);
    const off_t attempts = posix::status_of(file).st_size;
    exhausted_ = attempts >= kMaxAttempts;
    if (!exhausted_) posix::check(ftruncate(file.get(), attempts + 1), path_);
  }
  CrashCount(const CrashCount&) = delete;
  CrashCount& operator=(const CrashCount&) = delete;
  ~CrashCount() {
    if (!exhausted_) unlink(path_.c_str());
  }

  [[nodiscard]] bool exhausted() const { return exhausted_; }

 private:
  static constexpr off_t kMaxAttempts = 3;
  std::string path_;
  bool exhausted_;
};

}  // namespace transom::service
