#include "loader/base/descriptor.h"

#include <sys/resource.h>

#include <bit>

namespace transom {
namespace {

// A process whose descriptors are higher may be short of them.
constexpr int kHighestDeferred = 15;

constinit bool deferring = true;
constinit uint32_t deferred = 0;

}  // namespace

uint64_t file_size_limit() {
  rlimit limit = {};
  sys(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &limit);
  return limit.rlim_cur;
}

bool read_link(const char* link, Path& target) {
  char bytes[sizeof(Path)];
  const long size = sys(SYS_readlinkat, AT_FDCWD, link, bytes, sizeof bytes);
  if (!failed(size)) target.append(std::string_view(bytes, size));
  return !failed(size);
}

void close_by_launch(Descriptor file) {
  if (deferring && file.valid() && file.get() <= kHighestDeferred) deferred |= 1U << file.release();
}

void defer_closing() { deferring = true; }

bool has_deferred() { return deferred != 0; }

void close_deferred() {
  deferring = false;
  while (deferred != 0) {
    const int first = std::countr_zero(deferred);
    int last = first + std::countr_one(deferred >> first) - 1;
    if (failed(sys(SYS_close_range, first, last))) sys(SYS_close, last = first);
    deferred &= -2U << last;
  }
}

}  // namespace transom
