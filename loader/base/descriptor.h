#pragma once

#include <fcntl.h>

#include <utility>

#include "loader/base/syscall.h"
#include "loader/base/text.h"

namespace transom {

// Owns the result of a call that opens something: a descriptor, or a negated error number.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(long result) : value_(static_cast<int>(result)) {}
  Descriptor(Descriptor&& other) noexcept : value_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Descriptor() {
    if (valid()) sys(SYS_close, value_);
  }

  static Descriptor open(const char* path, int flags = O_RDONLY, int directory = AT_FDCWD) {
    return Descriptor(sys_retry(SYS_openat, directory, path, flags | O_CLOEXEC));
  }

  [[nodiscard]] bool valid() const { return value_ >= 0; }
  [[nodiscard]] int get() const { return value_; }
  int release() { return std::exchange(value_, -EBADF); }

 private:
  int value_ = -EBADF;
};

// RLIMIT_FSIZE, which binds a memfd too: a write past it raises SIGXFSZ.
uint64_t file_size_limit();

// Appends the target of a symbolic link, if it can be read.
bool read_link(const char* link, Path& target);

// Closes the file now, or while the program or a library is being loaded, together with others in
// close_deferred().
void close_by_launch(Descriptor file);
void defer_closing();
[[nodiscard]] bool has_deferred();
void close_deferred();

}  // namespace transom
