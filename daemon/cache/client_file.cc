#include "daemon/cache/client_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/major.h>
#include <sys/vfs.h>

#include <chrono>

#include "daemon/cache/digest.h"
#include "daemon/elf/elf_file.h"
#include "loader/abi/vdso.h"

namespace transom::cache {
namespace {

constexpr int kCopyAttempts = 3;
constexpr size_t kHeaderBytes = 4096;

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

// A writer's shared mapping can change pages that are already dirty without moving the file's times.
bool changes_will_show(const posix::Descriptor& file, const struct statx& status) {
  // The kernel grants a read lease only while nobody has the file open for writing.
  if (fcntl(file.get(), F_SETLEASE, F_RDLCK) == 0) return fcntl(file.get(), F_SETLEASE, F_UNLCK) == 0;
  // An ordinary user may not lease root's files. Writing their pages back makes the next store a fault.
  const bool only_root_writes = status.stx_uid == 0 && (status.stx_mode & (S_IWGRP | S_IWOTH)) == 0;
  return errno == EACCES && only_root_writes && fdatasync(file.get()) == 0;
}

Memo judge_memo(const posix::Descriptor& file, const struct statx& status) {
  if (!has_reliable_identity(file, status)) return Memo::kNever;
  const uint64_t now = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  const uint64_t changed = abi::identity_of(status).changed;
  if (changed > now + kSettleNanoseconds) return Memo::kNever;
  if (changed + kSettleNanoseconds > now) return Memo::kWhenSettled;
  return changes_will_show(file, status) ? Memo::kNow : Memo::kNever;
}

bool is_public(const posix::Descriptor& file, const struct statx& status, const std::string& path) {
  if (status.stx_uid != 0 || (status.stx_mode & 0444) != 0444 || !path.starts_with('/')) return false;
  // O_PATH first: by now the path may lead to a device or a pipe.
  const posix::Descriptor found(open(path.c_str(), O_PATH | O_CLOEXEC));
  return found && posix::same_file(posix::status_of(found), posix::status_of(file)) &&
         posix::Descriptor(open(found.proc_path().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

// Debugging information can dwarf a program. Leaving it out loses the section table too, but that is only
// hints.
uint64_t size_to_copy(const posix::Descriptor& file, uint64_t size) {
  const uint64_t loaded =
      elf::ElfFile::loaded_size(posix::read_start(file, kHeaderBytes).bytes()).value_or(size);
  if (loaded < size && size - loaded > std::max(loaded, abi::kWholeCopyLimit)) size = loaded;
  if (size > kMaxModuleSize) throw Refusal("the module is larger than 1 GiB");
  return size;
}

}  // namespace

abi::FileIdentity identify(const posix::Descriptor& file) { return abi::identity_of(examine(file)); }

Snapshot take_snapshot(const posix::Descriptor& file) {
  for (int attempt = 0; attempt < kCopyAttempts; ++attempt) {
    const struct statx status = examine(file);
    Snapshot snapshot;
    snapshot.identity = abi::identity_of(status);
    snapshot.origin = posix::read_link(file.proc_path());
    snapshot.memo = judge_memo(file, status);
    snapshot.is_public = is_public(file, status, snapshot.origin);
    snapshot.copy = posix::read_start(file, size_to_copy(file, status.stx_size));
    if (identify(file) != snapshot.identity) continue;
    snapshot.module = sha256({snapshot.copy.bytes()});
    if (snapshot.module == abi::kVdsoModule) {
      snapshot.is_public = true;
      snapshot.memo = Memo::kNever;  // it is found by its name, and the file may be anyone's
      snapshot.origin = "[vdso]";
    }
    return snapshot;
  }
  throw Refusal("the file keeps changing");
}

}  // namespace transom::cache
