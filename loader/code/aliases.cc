#include "loader/code/aliases.h"

#include <dirent.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include <algorithm>

#include "loader/base/descriptor.h"
#include "loader/base/host.h"
#include "loader/cache/own_descriptors.h"
#include "loader/code/generated.h"
#include "loader/memory/space.h"

namespace transom::code {
namespace {

// Files past these limits are checked, like any other shared memory.
constexpr size_t kMaxFiles = 256;
constexpr size_t kMaxViews = 4;

struct View {
  Range range;
  uint64_t origin;  // where the file's first byte would be
};

struct File {
  uint64_t device;
  uint64_t inode;
  int fd;               // as it was made
  bool closed = false;  // under every number
  bool alone = false;
  size_t view_count = 0;
  View views[kMaxViews] = {};

  [[nodiscard]] std::span<const View> mapped() const { return {views, view_count}; }
  [[nodiscard]] bool overlaps(Range range) const {
    return std::ranges::any_of(mapped(), [&](const View& view) { return view.range.overlaps(range); });
  }
  [[nodiscard]] bool is_at(int directory, const char* name) const {
    struct stat status;
    return !failed(sys(SYS_newfstatat, directory, name, &status, AT_EMPTY_PATH)) && status.st_dev == device &&
           status.st_ino == inode;
  }
  [[nodiscard]] bool is_open_as(int number) const { return is_at(number, ""); }
};

constinit Array<File> files;
// A System V segment that is attached before a fork: the kernel then counts the processes that have our
// mappings.
constinit long fork_counter = -1;

// On a table of the loader's own, /proc/self still shows the guest's.
bool is_missing_from_listing(const File& file) {
  const Descriptor listing = Descriptor::open("/proc/self/fd", O_RDONLY | O_DIRECTORY);
  alignas(dirent64) char buffer[4096];
  long size = 0;
  while ((size = sys(SYS_getdents64, listing.get(), buffer, sizeof buffer)) > 0) {
    for (long next = 0; next < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer + next);
      if (file.is_at(listing.get(), entry->d_name)) return false;
      next += entry->d_reclen;
    }
  }
  return size == 0;
}

bool is_closed(const File& file) {
  return !file.is_open_as(file.fd) &&
         cache::with_own_descriptors(-1, [&] { return long{is_missing_from_listing(file)}; }) == 1;
}

bool may_run(const File& file) {
  return std::ranges::any_of(file.mapped(), [](const View& view) {
    const memory::Region* region = memory::space.regions.find(view.range.begin);
    return region != nullptr && region->allows(PROT_EXEC);
  });
}

bool start_counting_forks() {
  if (fork_counter >= 0) return true;
  const long id = sys(SYS_shmget, IPC_PRIVATE, 1, 0400);
  if (failed(id)) return false;
  if (!failed(sys(SYS_shmat, id, 0, SHM_RDONLY))) fork_counter = id;
  sys(SYS_shmctl, id, IPC_RMID);
  return fork_counter >= 0;
}

bool has_forked_children() {
  shmid_ds segment = {};
  return fork_counter >= 0 && (failed(sys(SYS_shmctl, fork_counter, IPC_STAT, &segment)) ||
                               segment.shm_nattch != 1 || segment.shm_cpid != sys(SYS_getpid));
}

void stop_trusting(File& file) {
  if (!file.alone) return;
  for (const View& view : file.mapped()) discard_units(view.range);
  file.alone = false;
}

template <typename Predicate>
void give_up_if(Predicate predicate) {
  for (File* file = files.begin(); file != files.end();) {
    if (predicate(*file)) {
      stop_trusting(*file);
      file = files.erase(file);
    } else {
      ++file;
    }
  }
}

}  // namespace

void notice_memory_file(int fd) {
  give_up_if([&](const File& file) { return file.view_count == 0 && file.fd == fd; });
  struct stat status;
  if (files.size() < kMaxFiles && !failed(sys(SYS_fstat, fd, &status))) {
    files.push_back({status.st_dev, status.st_ino, fd});
    follows_open_files = true;
  }
}

void notice_view(int fd, Range range, uint64_t offset) {
  struct stat status;
  if (files.empty() || failed(sys(SYS_fstat, fd, &status))) return;
  give_up_if([&](File& file) {
    if (file.device != status.st_dev || file.inode != status.st_ino) return false;
    if (file.closed || file.view_count == kMaxViews) return true;
    file.views[file.view_count++] = {range, range.begin - offset};
    return false;
  });
}

void drop_views(Range range) {
  give_up_if([&](File& file) {
    if (!file.overlaps(range)) return false;
    stop_trusting(file);
    file.view_count = std::remove_if(file.views, file.views + file.view_count,
                                     [&](const View& view) { return range.contains(view.range); }) -
                      file.views;
    return file.view_count == 0 || file.overlaps(range);
  });
}

void give_up_views(Range range) {
  give_up_if([&](const File& file) { return file.overlaps(range); });
}

void before_handing_on(bool forking) {
  give_up_if([&](File& file) {
    file.closed = file.closed || (may_run(file) && is_closed(file));
    if (forking) stop_trusting(file);
    return !file.closed || (forking && !start_counting_forks());
  });
  follows_open_files = false;
}

void give_up_all_views() {
  files.reset();
  fork_counter = -1;
}

void settle_views(uint64_t address) {
  for (File& file : files) {
    if (file.alone || !file.overlaps({address, address + 1})) continue;
    file.closed = file.closed || is_closed(file);
    if (!file.closed || has_forked_children()) return;
    // Or the slower, checked translations would stay in use.
    for (const View& view : file.mapped()) discard_units(view.range);
    file.alone = true;
  }
}

bool is_ours_alone(Range range) {
  return std::ranges::any_of(files, [&](const File& file) {
    return file.alone &&
           std::ranges::any_of(file.mapped(), [&](const View& view) { return view.range.contains(range); });
  });
}

void for_each_alias(Range range, FunctionRef<void(Range)> visit) {
  for (const File& file : files) {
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
