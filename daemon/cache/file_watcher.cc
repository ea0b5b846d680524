#include "daemon/cache/file_watcher.h"

#include <linux/magic.h>
#include <linux/major.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#include <array>

#include "daemon/cache/client_file.h"
#include "daemon/elf/elf_file.h"

namespace transom::cache {
namespace {

// Well under the kernel's least limit for a user.
constexpr size_t kMaxWatches = 4096;

enum class Writers : uint8_t { kUnknown, kLocal, kNone };

Writers writers_of(const posix::Descriptor& file, const abi::FileIdentity& identity) {
  struct statfs system = {};
  if (fstatfs(file.get(), &system) != 0) return Writers::kUnknown;
  switch (static_cast<uint32_t>(system.f_type)) {
    case SQUASHFS_MAGIC:
    case EROFS_SUPER_MAGIC_V1:
    case ISOFS_SUPER_MAGIC: return Writers::kNone;
    // A memfd has no link. Its first descriptor counts as no writer, and may send no events.
    case TMPFS_MAGIC:
    case RAMFS_MAGIC: return posix::status_of(file).st_nlink != 0 ? Writers::kLocal : Writers::kUnknown;
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC: return identity.device >> 32 == LOOP_MAJOR ? Writers::kLocal : Writers::kUnknown;
    default: return Writers::kUnknown;
  }
}

}  // namespace

FileWatcher::Sighting FileWatcher::look_at(const posix::Descriptor& file) {
  const abi::FileIdentity identity = identify(file);
  const Writers writers = writers_of(file, identity);
  if (writers == Writers::kUnknown) return {};
  const std::scoped_lock lock(mutex_);
  if (!events_ || entries_.size() == kMaxWatches) {
    entries_.clear();
    events_ = posix::Descriptor(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  }
  const int watch = inotify_add_watch(events_.get(), file.proc_path().c_str(), IN_MODIFY | IN_CLOSE_WRITE);
  if (watch < 0) return {};
  // In this order: the kernel sends a writer's last event before it stops counting that writer.
  const bool has_writer = writers == Writers::kLocal && !has_no_writer(file);
  Entry& entry = entries_[watch];
  if (has_writer || entry.identity != identity) entry = {};
  forget_written_files();
  if (has_writer || !entries_.contains(watch)) return {};
  if (entry.sighting.period == 0) entry = {identity, {std::nullopt, watch, ++last_period_}};
  return entry.sighting;
}

void FileWatcher::remember(const Sighting& sighting, const abi::ModuleId& module) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(sighting.watch);
  if (found != entries_.end() && found->second.sighting.period == sighting.period)
    found->second.sighting.module = module;
}

void FileWatcher::forget_written_files() {
  std::array<uint8_t, 4096> bytes;
  for (ssize_t size = 0; (size = read(events_.get(), bytes.data(), bytes.size())) > 0;) {
    // A file's events have no name after them.
    elf::for_each<inotify_event>(std::span(bytes).first(size), [&](const inotify_event& event) {
      if ((event.mask & IN_Q_OVERFLOW) != 0) {
        for (auto& [watch, entry] : entries_) entry = {};
      } else if ((event.mask & IN_IGNORED) != 0) {
        entries_.erase(event.wd);
      } else if (const auto found = entries_.find(event.wd); found != entries_.end()) {
        found->second = {};
      }
    });
  }
}

}  // namespace transom::cache
