// Memory for host code that the loader writes. It is writable and executable, unless the host forbids that, by
// PR_SET_MDWE or a filter like it. Then it is only executable, and each change replaces whole pages.
#pragma once

#include <atomic>
#include <cstdint>

#include "loader/base/bits.h"

namespace transom::code {

// It changes under process_memory's lock, and only to true.
inline constinit std::atomic<bool> write_execute_denied = false;

// Like map_for_loader, for private anonymous memory with these further flags.
long map_code_memory(uint64_t address, uint64_t size, int flags = 0);

// For whole host pages of the loader's own, whose contents do not matter. Returns 0 or an error.
long make_code_memory(Range pages);

// Such memory may be written while this lives, under process_memory's lock. A thread that runs there meanwhile
// may fault, and then waits for the lock.
class CodeEdit {
 public:
  explicit CodeEdit(Range range) {
    if (write_execute_denied.load(std::memory_order_relaxed)) [[unlikely]]
      begin(range);
  }
  CodeEdit(const CodeEdit&) = delete;
  CodeEdit& operator=(const CodeEdit&) = delete;
  ~CodeEdit() {
    if (executable_view_ != 0) [[unlikely]]
      end();
  }

 private:
  void begin(Range range);
  void end() const;

  Range pages_;
  uint64_t executable_view_ = 0;
};

}  // namespace transom::code
