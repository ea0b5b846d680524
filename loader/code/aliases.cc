#include "loader/code/aliases.h"

#include <dirent.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include <algorithm>

#include "loader/base/descriptor.h"
#include "loader/base/host.h"
#include "loader/cache/own_descriptors.h"
#include "loader/code/generated.h"

namespace transom::code {
namespace {

using View = MemoryFile::View;

// Any more are checked, like any other shared memory.
constexpr size_t kMaxFiles = 256;

bool is_at(const MemoryFile& file, int directory, const char* name) {
  struct stat status;
  return !failed(sys(SYS_newfstatat, directory, name, &status, AT_EMPTY_PATH)) &&
         status.st_dev == file.device && status.st_ino == file.inode;
}

// On a table of the loader's own, /proc/self still shows the guest's.
bool is_missing_from_listing(const MemoryFile& file) {
  const Descriptor listing = Descriptor::open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
  alignas(dirent64) char buffer[4096];
  long size = 0;
  while ((size = sys(SYS_getdents64, listing.get(), buffer, sizeof buffer)) > 0) {
    for (long next = 0; next < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer + next);
      if (is_at(file, listing.get(), entry->d_name)) return false;
      next += entry->d_reclen;
    }
  }
  return size == 0;
}

bool is_closed(const MemoryFile& file) {
  return !is_at(file, file.fd, "") &&
         cache::with_own_descriptors(-1, [&] { return long{is_missing_from_listing(file)}; }) == 1;
}

}  // namespace

bool Aliases::may_run(const MemoryFile& file) const {
  return std::ranges::any_of(file.mapped(), [&](const View& view) {
    const memory::Region* region = space_.regions.find(view.range.begin);
    return region != nullptr && region->allows(PROT_EXEC);
  });
}

bool Aliases::start_counting_forks() {
  if (fork_counter_ >= 0) return true;
  const long id = sys(SYS_shmget, IPC_PRIVATE, 1, 0400);
  if (failed(id)) return false;
  if (!failed(sys(SYS_shmat, id, 0, SHM_RDONLY))) fork_counter_ = id;
  sys(SYS_shmctl, id, IPC_RMID);
  return fork_counter_ >= 0;
}

bool Aliases::has_forked_children() const {
  shmid_ds segment = {};
  return fork_counter_ >= 0 && (failed(sys(SYS_shmctl, fork_counter_, IPC_STAT, &segment)) ||
                                segment.shm_nattch != 1 || segment.shm_cpid != sys(SYS_getpid));
}

void Aliases::stop_trusting(MemoryFile& file) {
  if (!file.alone) return;
  for (const View& view : file.mapped()) generated_.discard(view.range);
  file.alone = false;
}

template <typename Predicate>
void Aliases::give_up_if(Predicate predicate) {
  for (MemoryFile* file = files_.begin(); file != files_.end();) {
    if (predicate(*file)) {
      stop_trusting(*file);
      file = files_.erase(file);
    } else {
      ++file;
    }
  }
}

void Aliases::notice_memory_file(int fd) {
  give_up_if([&](const MemoryFile& file) { return file.view_count == 0 && file.fd == fd; });
  struct stat status;
  if (files_.size() < kMaxFiles && !failed(sys(SYS_fstat, fd, &status))) {
    files_.push_back({status.st_dev, status.st_ino, fd});
    follows_open_files = true;
  }
}

void Aliases::notice_view(int fd, Range range, uint64_t offset) {
  struct stat status;
  if (files_.empty() || failed(sys(SYS_fstat, fd, &status))) return;
  give_up_if([&](MemoryFile& file) {
    if (file.device != status.st_dev || file.inode != status.st_ino) return false;
    if (file.closed || file.view_count == MemoryFile::kMaxViews) return true;
    file.views[file.view_count++] = {range, range.begin - offset};
    return false;
  });
}

void Aliases::drop_views(Range range) {
  give_up_if([&](MemoryFile& file) {
    if (!file.overlaps(range)) return false;
    stop_trusting(file);
    file.view_count = std::remove_if(file.views, file.views + file.view_count,
                                     [&](const View& view) { return range.contains(view.range); }) -
                      file.views;
    return file.view_count == 0 || file.overlaps(range);
  });
}

void Aliases::give_up_views(Range range) {
  give_up_if([&](const MemoryFile& file) { return file.overlaps(range); });
}

void Aliases::before_handing_on(bool forking) {
  give_up_if([&](MemoryFile& file) {
    file.closed = file.closed || (may_run(file) && is_closed(file));
    if (forking) stop_trusting(file);
    return !file.closed || (forking && !start_counting_forks());
  });
  follows_open_files = false;
}

void Aliases::give_up_all_views() {
  files_.reset();
  fork_counter_ = -1;
}

void Aliases::settle_views(uint64_t address) {
  for (MemoryFile& file : files_) {
    if (file.alone || !file.overlaps({address, address + 1})) continue;
    file.closed = file.closed || is_closed(file);
    if (!file.closed || has_forked_children()) return;
    // Or the slower, checked translations would stay in use.
    for (const View& view : file.mapped()) generated_.discard(view.range);
    file.alone = true;
  }
}

bool Aliases::is_ours_alone(Range range) const {
  return std::ranges::any_of(files_, [&](const MemoryFile& file) {
    return file.alone &&
           std::ranges::any_of(file.mapped(), [&](const View& view) { return view.range.contains(range); });
  });
}

void Aliases::for_each_alias(Range range, FunctionRef<void(Range)> visit) const {
  for (const MemoryFile& file : files_) {
    if (!file.alone) continue;
    for (const View& view : file.mapped()) {
      const Range part = view.range.intersection(range);
      if (part.empty()) continue;
      for (const View& other : file.mapped()) {
        const uint64_t distance = other.origin - view.origin;
        const Range same = other.range.intersection({part.begin + distance, part.end + distance});
        if (&other != &view && !same.empty()) visit(same);
      }
    }
  }
}

}  // namespace transom::code
