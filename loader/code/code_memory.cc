#include "loader/code/code_memory.h"

#include <sys/mman.h>

#include <cstring>

#include "loader/base/heap.h"
#include "loader/base/host.h"
#include "loader/base/message.h"
#include "loader/base/syscall.h"

namespace transom::code {
namespace {

constexpr int kRunnable = PROT_READ | PROT_EXEC;

bool is_denial(long result) {
  if (result != -EACCES && result != -EPERM) return false;
  write_execute_denied = true;
  return true;
}

uint64_t checked(long result) {
  if (failed(result)) fatal(kCannotRun, "cannot get executable memory: ", error_text(result));
  return result;
}

void move_over(uint64_t view, Range pages) {
  checked(sys(SYS_mremap, view, pages.size(), pages.size(), MREMAP_MAYMOVE | MREMAP_FIXED, pages.begin));
}

}  // namespace

long map_code_memory(uint64_t address, uint64_t size, int flags) {
  flags |= MAP_PRIVATE | MAP_ANONYMOUS;
  if (!write_execute_denied) {
    const long result = map_for_loader(address, size, kRunnable | PROT_WRITE, flags);
    if (!is_denial(result)) return result;
  }
  return map_for_loader(address, size, kRunnable, flags);
}

long make_code_memory(Range pages) {
  if (write_execute_denied) return 0;
  const long result = sys(SYS_mprotect, pages.begin, pages.size(), kRunnable | PROT_WRITE);
  return is_denial(result) ? 0 : result;
}

// New shared pages get two views: a mapping may give up execution, and the other has it from the start. Once
// the writable view is gone they never change, so a forked child can share them.
void CodeEdit::begin(Range range) {
  pages_ = range.widened(host.page_size);
  const uint64_t size = pages_.size();
  const uint64_t first = checked(map_for_loader(0, size, kRunnable, MAP_SHARED | MAP_ANONYMOUS));
  const uint64_t second = checked(sys(SYS_mremap, first, 0, size, MREMAP_MAYMOVE));
  checked(sys(SYS_mprotect, second, size, PROT_READ | PROT_WRITE));
  std::memcpy(to_pointer(second), to_pointer(pages_.begin), size);
  move_over(second, pages_);
  executable_view_ = first;
}

void CodeEdit::end() const { move_over(executable_view_, pages_); }

}  // namespace transom::code
