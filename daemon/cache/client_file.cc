#include "daemon/cache/client_file.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include <array>
#include <chrono>

#include "daemon/cache/digest.h"
#include "daemon/modules/module_file.h"
#include "loader/abi/vdso.h"

namespace transom::cache {
namespace {

constexpr int kCopyAttempts = 3;

struct statx examine(const posix::Descriptor& file) {
  const int flags = fcntl(file.get(), F_GETFL);
  if (flags < 0) throw Refusal("the request has no descriptor");
  if ((flags & O_PATH) != 0 || (flags & O_ACCMODE) == O_WRONLY)
    throw Refusal("the file is not open for reading");
  struct statx status = {};
  posix::check(statx(file.get(), "", AT_EMPTY_PATH, abi::kIdentityMask, &status), "statx");
  if (!S_ISREG(status.stx_mode)) throw Refusal("not a regular file");
  return status;
}

// Whether the kernel itself keeps the file's times, and its identity cannot come back with other bytes, as it
// can when one disk image is swapped for another.
bool has_reliable_identity(const posix::Descriptor& file, const struct statx& status) {
  struct statfs system = {};
  if (fstatfs(file.get(), &system) != 0) return false;
  switch (static_cast<uint32_t>(system.f_type)) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC: return status.stx_dev_major != LOOP_MAJOR && status.stx_dev_major != NBD_MAJOR;
    case BTRFS_SUPER_MAGIC: return true;
    case OVERLAYFS_SUPER_MAGIC: return abi::identity_of(status).mount != 0 && status.stx_uid == 0;
    default: return false;
  }
}

// For a file system with no device of its own, as an overlay or Btrfs: the place of the file's first bytes on
// the disk stands in for the device. Only a kernel's disk file system gives one, so FUSE cannot pose as a
// layer.
std::optional<abi::FileIdentity> identity_on_disk(const posix::Descriptor& file, const struct statx& status,
                                                  uint32_t flags) {
  constexpr uint32_t kNoPlace = FIEMAP_EXTENT_UNKNOWN | FIEMAP_EXTENT_NOT_ALIGNED;
  alignas(fiemap) std::array<uint8_t, sizeof(fiemap) + sizeof(fiemap_extent)> bytes = {};
  auto& map = *reinterpret_cast<fiemap*>(bytes.data());
  map.fm_length = 1;
  map.fm_flags = flags;
  map.fm_extent_count = 1;
  if (status.stx_dev_major != 0 || ioctl(file.get(), FS_IOC_FIEMAP, &map) != 0 || map.fm_mapped_extents != 1 ||
      (map.fm_extents[0].fe_flags & kNoPlace) != 0) {
    return std::nullopt;
  }
  abi::FileIdentity identity = abi::identity_of(status);
  identity.device = 0;
  identity.mount = map.fm_extents[0].fe_physical;
  return identity;
}

// A writer's shared mapping can change pages that are already dirty without moving the file's times.
bool changes_will_show(const posix::Descriptor& file, const struct statx& status) {
  if (has_no_writer(file)) return true;
  // An ordinary user may not lease root's files. Writing their pages back makes the next store a fault.
  const bool only_root_writes = status.stx_uid == 0 && (status.stx_mode & (S_IWGRP | S_IWOTH)) == 0;
  return errno == EACCES && only_root_writes && fdatasync(file.get()) == 0;
}

Memo judge_age(const struct statx& status) {
  const uint64_t now = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  const uint64_t changed = abi::identity_of(status).changed;
  if (changed > now + kSettleNanoseconds) return Memo::kNever;
  return changed + kSettleNanoseconds > now ? Memo::kWhenSettled : Memo::kNow;
}

Memo judge_memo(const posix::Descriptor& file, const struct statx& status) {
  if (!has_reliable_identity(file, status)) return Memo::kNever;
  const Memo by_age = judge_age(status);
  return by_age == Memo::kNow && !changes_will_show(file, status) ? Memo::kNever : by_age;
}

bool is_public(const posix::Descriptor& file, const struct statx& status, const std::string& path) {
  if (status.stx_uid != 0 || (status.stx_mode & 0444) != 0444 || !path.starts_with('/')) return false;
  // O_PATH first: by now the path may lead to a device or a pipe.
  const posix::Descriptor found(open(path.c_str(), O_PATH | O_CLOEXEC));
  return found && posix::same_file(posix::status_of(found), posix::status_of(file)) && reopen(found);
}

// Debugging information can dwarf a program. Leaving it out loses the section table too, but that is only
// hints.
uint64_t size_to_copy(const posix::Descriptor& file, uint64_t size) {
  const uint64_t loaded =
      modules::ModuleFile::loaded_size(posix::read_start(file, modules::ModuleFile::kHeaderBytes).bytes())
          .value_or(size);
  if (loaded < size && size - loaded > std::max(loaded, abi::kWholeCopyLimit)) size = loaded;
  if (size > kMaxModuleSize) throw Refusal("the module is larger than 1 GiB");
  return size;
}

}  // namespace

bool has_no_writer(const posix::Descriptor& file) {
  return fcntl(file.get(), F_SETLEASE, F_RDLCK) == 0 && fcntl(file.get(), F_SETLEASE, F_UNLCK) == 0;
}

abi::FileIdentity identify(const posix::Descriptor& file) { return abi::identity_of(examine(file)); }

std::optional<abi::FileIdentity> lasting_identity(const posix::Descriptor& file) {
  const struct statx status = examine(file);
  if (const auto identity = identity_on_disk(file, status, 0)) return identity;
  return has_reliable_identity(file, status) ? std::optional(abi::identity_of(status)) : std::nullopt;
}

std::optional<abi::FileIdentity> settled_identity(const posix::Descriptor& file) {
  const struct statx status = examine(file);
  if (judge_age(status) != Memo::kNow) return std::nullopt;
  // This writes its pages back, which gives them their place and makes a mapping's next store a fault.
  if (const auto identity = identity_on_disk(file, status, FIEMAP_FLAG_SYNC)) {
    return has_no_writer(file) || errno == EACCES ? identity : std::nullopt;
  }
  return judge_memo(file, status) == Memo::kNow ? std::optional(abi::identity_of(status)) : std::nullopt;
}

posix::Descriptor reopen(const posix::Descriptor& file) {
  return posix::Descriptor(open(file.proc_path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

Snapshot take_snapshot(const posix::Descriptor& file) {
  for (int attempt = 0; attempt < kCopyAttempts; ++attempt) {
    const struct statx status = examine(file);
    Snapshot snapshot;
    snapshot.identity = abi::identity_of(status);
    snapshot.origin = posix::read_link(file.proc_path());
    snapshot.memo = judge_memo(file, status);
    snapshot.is_public = is_public(file, status, snapshot.origin);
    snapshot.is_readable_by_all = (status.stx_mode & 0444) == 0444;
    snapshot.copy = posix::read_start(file, size_to_copy(file, status.stx_size));
    if (identify(file) != snapshot.identity) continue;
    snapshot.module = sha256({snapshot.copy.bytes()});
    if (abi::is_vdso(snapshot.module)) {
      snapshot.is_public = true;
      snapshot.memo = Memo::kNever;  // it is found by its name, and the file may be anyone's
      snapshot.origin = "[vdso]";
    }
    return snapshot;
  }
  throw Refusal("the file keeps changing");
}

}  // namespace transom::cache
