// Opening, examining and locking files.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "loader/linux/guest_stat.h"
#include "loader/linux/i386/calls.h"
#include "loader/linux/i386/conversion.h"

namespace transom::os::i386 {
namespace {

constexpr int kLargeFile = 0100000;
constexpr int kGetLock64 = 12;
constexpr int kSetLock64 = 13;
constexpr int kSetLockAndWait64 = 14;

using Times = std::array<uint32_t, 6>;

Times times_of(const GuestStat& status) {
  Times words;
  uint32_t* next = words.data();
  for (const timespec& time : {status.accessed, status.modified, status.changed}) {
    *next++ = time.tv_sec;
    *next++ = time.tv_nsec;
  }
  return words;
}

struct Status {
  explicit Status(const GuestStat& status)
      : device(status.device),
        inode(status.inode),
        mode(status.mode),
        links(status.links),
        user(narrow_id(status.user)),
        group(narrow_id(status.group)),
        special_device(status.special_device),
        size(status.size),
        block_size(status.block_size),
        blocks(status.blocks),
        times(times_of(status)) {}

  static bool can_hold(const GuestStat& status) {
    return status.inode <= UINT32_MAX && status.links <= UINT16_MAX && status.size <= INT32_MAX;
  }

  uint32_t device;
  uint32_t inode;
  uint16_t mode;
  uint16_t links;
  uint16_t user;
  uint16_t group;
  uint32_t special_device;
  uint32_t size;
  uint32_t block_size;
  uint32_t blocks;
  Times times;
  uint32_t unused[2] = {};
};
static_assert(sizeof(Status) == 64);

struct [[gnu::packed, gnu::aligned(4)]] Status64 {
  explicit Status64(const GuestStat& status)
      : device(status.device),
        short_inode(status.inode),
        mode(status.mode),
        links(status.links),
        user(status.user),
        group(status.group),
        special_device(status.special_device),
        size(status.size),
        block_size(status.block_size),
        blocks(status.blocks),
        times(times_of(status)),
        inode(status.inode) {}

  static bool can_hold(const GuestStat& /*status*/) { return true; }

  uint64_t device;
  uint32_t padding = 0;
  uint32_t short_inode;
  uint32_t mode;
  uint32_t links;
  uint32_t user;
  uint32_t group;
  uint64_t special_device;
  uint32_t more_padding = 0;
  int64_t size;
  uint32_t block_size;
  uint64_t blocks;
  Times times;
  uint64_t inode;
};
static_assert(sizeof(Status64) == 96);

// `file` is a path or a descriptor.
template <typename Narrow>
long examine(WideName call, uint64_t file, Address address) {
  GuestStat status;
  if (const long error = wide(call, file, &status)) return error;
  return Narrow::can_hold(status) ? answer(0, address, Narrow(status)) : -EOVERFLOW;
}

long examine_file_system(WideName call, uint64_t file, Layout layout, Address address) {
  const Structure status(out(layout), address);
  return status.finish_exactly(wide(call, file, status.address()));
}

// The host opens every file as a large one.
long refuse_if_large(long fd, int flags) {
  struct stat status;
  if (fd < 0 || (flags & (kLargeFile | O_PATH)) != 0 || failed(sys(SYS_fstat, fd, &status)) ||
      !S_ISREG(status.st_mode) || status.st_size <= INT32_MAX) {
    return fd;
  }
  wide("close", fd);
  return -EOVERFLOW;
}

long lock(int fd, int command, Layout layout, Address address) {
  const bool asks = command == F_GETLK || command == F_OFD_GETLK;
  Structure range(asks ? both(layout) : in(layout), address);
  const long result = wide("fcntl", fd, command, range.address());
  if (result == 0 && asks && layout == kLock) {
    auto& found = range.as<struct flock>();
    if (found.l_start > INT32_MAX) return -EOVERFLOW;
    found.l_len = std::min<int64_t>(found.l_len, INT32_MAX);
  }
  return range.finish(result);
}

}  // namespace

long sys_open(Address path, int flags, int mode) {
  return refuse_if_large(wide("open", path, flags, mode), flags);
}

long sys_openat(int directory, Address path, int flags, int mode) {
  return refuse_if_large(wide("openat", directory, path, flags, mode), flags);
}

long sys_stat(Address path, Address status) { return examine<Status>("stat", path, status); }
long sys_lstat(Address path, Address status) { return examine<Status>("lstat", path, status); }
long sys_fstat(int fd, Address status) { return examine<Status>("fstat", fd, status); }
long sys_stat64(Address path, Address status) { return examine<Status64>("stat", path, status); }
long sys_lstat64(Address path, Address status) { return examine<Status64>("lstat", path, status); }
long sys_fstat64(int fd, Address status) { return examine<Status64>("fstat", fd, status); }

long sys_fstatat64(int directory, Address path, Address status, int flags) {
  GuestStat found;
  if (const long error = wide("newfstatat", directory, path, &found, flags)) return error;
  return answer(0, status, Status64(found));
}

long sys_statfs(Address path, Address status) {
  return examine_file_system("statfs", path, kFileSystem, status);
}

long sys_fstatfs(int fd, Address status) { return examine_file_system("fstatfs", fd, kFileSystem, status); }

long sys_statfs64(Address path, uint32_t size, Address status) {
  if (size != sizes_of(kFileSystem64).narrow) return -EINVAL;
  return examine_file_system("statfs", path, kFileSystem64, status);
}

long sys_fstatfs64(int fd, uint32_t size, Address status) {
  if (size != sizes_of(kFileSystem64).narrow) return -EINVAL;
  return examine_file_system("fstatfs", fd, kFileSystem64, status);
}

long sys_fcntl64(int fd, int command, uint32_t argument) {
  switch (command) {
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW: return lock(fd, command, kLock, argument);
    case kGetLock64: return lock(fd, F_GETLK, kLock64, argument);
    case kSetLock64: return lock(fd, F_SETLK, kLock64, argument);
    case kSetLockAndWait64: return lock(fd, F_SETLKW, kLock64, argument);
    case F_OFD_GETLK:
    case F_OFD_SETLK:
    case F_OFD_SETLKW: return lock(fd, command, kLock64, argument);
    default: return wide("fcntl", fd, command, argument);
  }
}

}  // namespace transom::os::i386
