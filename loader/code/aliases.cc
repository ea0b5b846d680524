#include "loader/code/aliases.h"

#include <dirent.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include <algorithm>

#include "loader/base/descriptor.h"
#include "loader/base/host.h"
#include "loader/base/watches.h"
#include "loader/cache/own_descriptors.h"
#include "loader/code/generated.h"

namespace transom::code {
namespace {

using Reach = MemoryFile::Reach;

// Any more are checked, like any other shared memory.
constexpr size_t kMaxFiles = 256;
constexpr size_t kMaxViews = 1 << 14;

bool is_at(const MemoryFile& file, int directory, const char* name) {
  struct stat status;
  return !failed(sys(SYS_newfstatat, directory, name, &status, AT_EMPTY_PATH)) &&
         status.st_dev == file.device && status.st_ino == file.inode;
}

// If the kernel will not say, it may be.
bool is_open_as(const MemoryFile& file, int fd) {
  struct stat status;
  const long result = sys(SYS_fstat, fd, &status);
  return failed(result) ? result != -EBADF : status.st_dev == file.device && status.st_ino == file.inode;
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

}  // namespace

std::span<Aliases::View> Aliases::views_in(Range range) const {
  View* first = std::partition_point(views_.begin(), views_.end(),
                                     [&](const View& view) { return view.range.end <= range.begin; });
  View* last = first;
  while (last != views_.end() && last->range.begin < range.end) ++last;
  return {first, last};
}

void Aliases::add_view(const View& view) {
  const Range in_file = {view.range.begin - view.origin, view.range.end - view.origin};
  for (const View& other : views_) {
    const Range both = in_file.intersection({other.range.begin - other.origin, other.range.end - other.origin});
    if (both.empty() || other.file != view.file) continue;
    for (const auto& [from, to] : {std::pair(view.origin, other.origin), std::pair(other.origin, view.origin)})
      overlaps_.push_back({{both.begin + from, both.end + from}, to - from, view.file});
  }
  views_.insert(views_in(view.range).data(), view);
  ++view.file->view_count;
}

MemoryFile* Aliases::file_at(int fd) const {
  struct stat status;
  if (files_.empty() || failed(sys(SYS_fstat, fd, &status))) return nullptr;
  for (MemoryFile* file : files_) {
    if (file->device == status.st_dev && file->inode == status.st_ino) return file;
  }
  return nullptr;
}

bool Aliases::may_run(const MemoryFile& file) const {
  return std::ranges::any_of(views_, [&](const View& view) {
    const auto runs = [](const memory::Region& region) { return region.allows(PROT_EXEC); };
    return view.file == &file && std::ranges::any_of(space_.regions.overlapping(view.range), runs);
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

void Aliases::set_alone(MemoryFile& file, bool alone) {
  if (file.alone == alone) return;
  // Trusted translations would go stale, and the slower, checked ones would stay in use.
  for (const View& view : views_) {
    if (view.file == &file) generated_.discard(view.range);
  }
  file.alone = alone;
}

void Aliases::expose(MemoryFile& file) {
  set_alone(file, false);
  file.reach = Reach::kExposed;
  publish_watches();
}

bool Aliases::has_been_closed(MemoryFile& file) {
  if (file.reach != Reach::kClosed && !is_open_as(file, file.fd) &&
      (file.reach == Reach::kWatched ||
       cache::with_own_descriptors(-1, [&] { return long{is_missing_from_listing(file)}; }) == 1)) {
    file.reach = Reach::kClosed;
    publish_watches();
  }
  return file.reach == Reach::kClosed;
}

void Aliases::give_up_if(FunctionRef<bool(MemoryFile&)> predicate) {
  for (size_t i = files_.size(); i-- != 0;) {
    MemoryFile* file = files_[i];
    if (!predicate(*file)) continue;
    set_alone(*file, false);
    views_.erase_if([&](const View& view) { return view.file == file; });
    overlaps_.erase_if([&](const Overlap& overlap) { return overlap.file == file; });
    files_.erase(&files_[i]);
    destroy(file);
  }
  publish_watches();
}

void Aliases::publish_watches() const {
  uint64_t watched = 0;
  bool any_open = false;
  for (const MemoryFile* file : files_) {
    if (file->reach == Reach::kWatched) watched |= uint64_t{1} << (file->fd & 63);
    any_open = any_open || file->reach != Reach::kClosed;
  }
  watched_descriptors = watched;
  set_watch(kMemoryFiles, watched != 0);
  follows_open_files = any_open;
}

void Aliases::notice_memory_file(int fd) {
  give_up_if([&](const MemoryFile& file) { return file.view_count == 0 && file.fd == fd; });
  struct stat status;
  if (files_.size() == kMaxFiles || failed(sys(SYS_fstat, fd, &status))) return;
  // An earlier file with this number has no descriptor left, and what is done to this one does not concern it.
  for (MemoryFile* file : files_) {
    if (file->fd == fd && file->reach == Reach::kWatched) file->reach = Reach::kClosed;
  }
  files_.push_back(create<MemoryFile>(status.st_dev, status.st_ino, fd));
  publish_watches();
}

void Aliases::notice_view(int fd, Range range, uint64_t offset) {
  MemoryFile* file = file_at(fd);
  if (file == nullptr) return;
  if (file->reach == Reach::kClosed || std::max(views_.size(), overlaps_.size()) >= kMaxViews)
    return give_up_if([&](const MemoryFile& other) { return &other == file; });
  if (fd != file->fd && file->reach == Reach::kWatched) expose(*file);
  add_view({range, range.begin - offset, file});
  if (file->alone && space_.regions.find(range.begin)->allows(PROT_WRITE)) generated_.suspend(range);
}

void Aliases::drop_views(Range range) {
  const std::span<View> some = views_in(range);
  if (some.empty()) return;
  View below = some.front();
  View above = some.back();
  const Range all = {below.range.begin, above.range.end};
  overlaps_.erase_if([&](const Overlap& overlap) {
    return all.contains(overlap.range.begin) || all.contains(overlap.range.begin + overlap.distance);
  });
  below.range.end = range.begin;
  above.range.begin = range.end;
  for (const View& view : some) --view.file->view_count;
  views_.erase(some.data(), some.data() + some.size());
  for (const View& rest : {above, below}) {
    if (!rest.range.empty()) add_view(rest);
  }
  give_up_if([](const MemoryFile& file) { return file.view_count == 0 && file.reach != Reach::kWatched; });
}

void Aliases::give_up_views(Range range) {
  if (views_in(range).empty()) return;
  give_up_if([&](const MemoryFile& file) {
    return std::ranges::any_of(views_in(range), [&](const View& view) { return view.file == &file; });
  });
}

void Aliases::before_use(int fd, Use use) {
  give_up_if([&](MemoryFile& file) {
    if (file.reach == Reach::kClosed || (fd != kAnyDescriptor && fd != file.fd)) return false;
    if (use == Use::kByChild) return fd == kAnyDescriptor || is_open_as(file, fd);
    if (use == Use::kLeaving) return !may_run(file) || !has_been_closed(file);
    if (file.reach != Reach::kWatched) return false;
    if (use == Use::kClosing) {
      file.reach = Reach::kClosed;
    } else if (!has_been_closed(file) && (use == Use::kCopying || file.view_count != 0)) {
      expose(file);
    }
    return file.reach == Reach::kClosed && file.view_count == 0;
  });
}

void Aliases::notice_opened(int fd) {
  if (MemoryFile* file = file_at(fd)) expose(*file);
}

void Aliases::before_handing_on(bool forking) {
  give_up_if([&](MemoryFile& file) {
    // A vfork child's calls are seen like its parent's, until execve.
    if (!forking && file.reach == Reach::kWatched && sys(SYS_fcntl, file.fd, F_GETFD) == FD_CLOEXEC)
      return false;
    if (file.reach != Reach::kClosed && !(may_run(file) && has_been_closed(file))) return true;
    if (forking) set_alone(file, false);
    return forking && !start_counting_forks();
  });
}

void Aliases::give_up_all_views() {
  give_up_if([](const MemoryFile&) { return true; });
  fork_counter_ = -1;
}

void Aliases::settle_views(uint64_t address) {
  for (const View& view : views_in({address, address + 1})) {
    MemoryFile& file = *view.file;
    if (!file.alone && (file.reach == Reach::kWatched || (has_been_closed(file) && !has_forked_children())))
      set_alone(file, true);
  }
}

bool Aliases::is_ours_alone(Range range) const {
  for (const View& view : views_in(range)) {
    if (!view.file->alone || view.range.begin > range.begin) return false;
    range.begin = view.range.end;
  }
  return range.empty();
}

void Aliases::for_each_alias(Range range, FunctionRef<void(Range)> visit) const {
  for (const Overlap& overlap : overlaps_) {
    const Range part = overlap.range.intersection(range);
    if (!part.empty() && overlap.file->alone)
      visit({part.begin + overlap.distance, part.end + overlap.distance});
  }
}

}  // namespace transom::code
