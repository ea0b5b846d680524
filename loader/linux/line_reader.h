#pragma once

#include <cstring>
#include <optional>
#include <string_view>

#include "loader/base/syscall.h"

namespace transom::os {

// Reads one of the kernel's text files, whose lines all end in a newline.
class LineReader {
 public:
  explicit LineReader(int fd) : fd_(fd) {}

  // The line, without its newline, lasts until the next call.
  std::optional<std::string_view> next() {
    for (;;) {
      if (const size_t end = unread_.find('\n'); end != std::string_view::npos) {
        const std::string_view line(unread_.data(), end);
        unread_.remove_prefix(end + 1);
        return line;
      }
      const size_t kept = unread_.size() == sizeof buffer_ ? 0 : unread_.size();
      std::memmove(buffer_, unread_.data(), kept);
      const long size = sys_retry(SYS_read, fd_, buffer_ + kept, sizeof buffer_ - kept);
      if (size <= 0) return std::nullopt;
      unread_ = {buffer_, kept + size};
    }
  }

 private:
  int fd_;
  char buffer_[8192];  // more than any path
  std::string_view unread_ = "";
};

}  // namespace transom::os
