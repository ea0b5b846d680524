#include "loader/memory/library.h"

#include "loader/base/descriptor.h"
#include "loader/base/watches.h"
#include "loader/code/modules.h"
#include "loader/space/large_pages.h"

namespace transom::memory {
namespace {

// Linux ignores MAP_DENYWRITE, and only dynamic linkers still pass it.
bool is_read_only_segment(const Source& source) {
  return source.flags == (MAP_PRIVATE | MAP_DENYWRITE) && (source.protection & ~PROT_EXEC) == PROT_READ;
}

}  // namespace

void LibraryMapping::note_status(int fd, const struct stat& status) {
  if (!S_ISREG(status.st_mode) || code::variant.ordering != abi::Ordering::kSolo) return;
  source_.fd = fd;
  set_watch(kLibraryMapping, true);
  status_ = code::ModuleFile::from(status);
  untouched_ = {};
}

long LibraryMapping::map_whole(Space& space, uint64_t size, const Source& source, const Placement& placement) {
  if (is_read_only_segment(source) && source.offset == 0 && !has_large_pages() &&
      code::variant.ordering == abi::Ordering::kSolo) {
    // The kernel refuses this on a noexec mount, and will then refuse the code too.
    Source executable = source;
    executable.protection |= PROT_EXEC;
    if (const long result = space.map_anywhere(size, executable, placement); !failed(result)) {
      source_ = source;
      set_watch(kLibraryMapping, true);
      start_ = result;
      untouched_ = {start_, start_ + size};
      space.regions.protect(untouched_, source.protection);
      defer_closing();
      return result;
    }
  }
  return space.map_anywhere(size, source, placement);
}

long LibraryMapping::map_part(Space& space, Range range, const Source& source) {
  if (!is_under_way()) return space.map_over(range, source);
  if (!is_read_only_segment(source) || !is_of(source.fd) || !untouched_.contains(range) ||
      range.begin - start_ != source.offset) {
    untouched_ = {};
    return space.map_over(range, source);
  }
  space.regions.protect(range, source.protection);
  return static_cast<long>(range.begin);
}

bool LibraryMapping::finish(int closing) {
  // A file whose image the memo gave is on a local disk and has no writer, so closing it cannot fail.
  const bool closes = std::exchange(source_.fd, -1) == closing && has_deferred();
  set_watch(kLibraryMapping, false);
  status_.mode = 0;
  if (closes) close_by_launch(Descriptor(closing));
  close_deferred();
  return closes;
}

}  // namespace transom::memory
