// Opening and examining files. Each call is made first and corrected afterwards if it met one of the /proc
// files that would show the loader: by then the kernel has checked the path, so it can be read in place.
#include <fcntl.h>
#include <linux/limits.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#include "loader/base/descriptor.h"
#include "loader/base/guest_copy.h"
#include "loader/cache/access.h"
#include "loader/linux/calls.h"
#include "loader/linux/extensible.h"
#include "loader/linux/guest_stat.h"
#include "loader/linux/host_call.h"
#include "loader/linux/open_flags.h"
#include "loader/linux/procfs.h"
#include "loader/linux/running_programs.h"
#include "loader/memory/library.h"

namespace transom::os {
namespace {

long write_stat(Address address, const struct stat& host) {
  const GuestStat guest = {
      host.st_dev,  host.st_ino,     host.st_nlink,  host.st_mode, host.st_uid,  host.st_gid,  0, host.st_rdev,
      host.st_size, host.st_blksize, host.st_blocks, host.st_atim, host.st_mtim, host.st_ctim, {}};
  return write_guest(address, guest) ? 0 : -EFAULT;
}

const char* followed_program(int directory, Address path, int flags, Path& storage) {
  if ((flags & AT_SYMLINK_NOFOLLOW) != 0 || path == 0) return nullptr;
  return linked_program(directory, to_pointer<char>(path), storage);
}

// For the calls whose file fstatat cannot find. `location` is the same call's result with O_PATH.
bool locates_busy_text(long location) {
  const Descriptor file(location);
  return file.valid() && is_text_busy(file.get(), to_address(""), AT_EMPTY_PATH);
}

}  // namespace

long sys_open(Address path, int flags, int mode) { return sys_openat(AT_FDCWD, path, flags, mode); }

long sys_creat(Address path, int mode) { return sys_open(path, O_CREAT | O_WRONLY | O_TRUNC, mode); }

long sys_openat(int directory, Address path, int flags, int mode) {
  const int host_flags = exchange_open_flags(flags);
  if (may_overwrite(host_flags) &&
      is_text_busy(directory, path, (host_flags & O_NOFOLLOW) != 0 ? AT_SYMLINK_NOFOLLOW : 0)) {
    return -ETXTBSY;
  }
  const long fd = host_call(SYS_openat, directory, path, host_flags, mode);
  return fd < 0 ? fd
                : disguise_opened_file(static_cast<int>(fd), directory, to_pointer<char>(path), host_flags);
}

long sys_openat2(int directory, Address path, Address how, uint64_t size) {
  open_how host;
  if (const long error = read_extensible(host, how, size, sizeof host)) return error;
  host.flags = exchange_open_flags(host.flags);
  const open_how locate = {O_PATH | O_CLOEXEC | (host.flags & O_NOFOLLOW), 0, host.resolve};
  if (may_overwrite(host.flags) && locates_busy_text(sys(SYS_openat2, directory, path, &locate, sizeof locate)))
    return -ETXTBSY;
  const long fd = host_call(SYS_openat2, directory, path, &host, sizeof host);
  if (fd < 0) return fd;
  return disguise_opened_file(static_cast<int>(fd), directory, to_pointer<char>(path),
                              static_cast<int>(host.flags));
}

long sys_open_by_handle_at(int mount, Address handle, int flags) {
  const int host_flags = exchange_open_flags(flags);
  if (may_overwrite(host_flags) &&
      locates_busy_text(sys(SYS_open_by_handle_at, mount, handle, O_PATH | O_CLOEXEC)))
    return -ETXTBSY;
  return host_call(SYS_open_by_handle_at, mount, handle, host_flags);
}

long sys_truncate(Address path, long size) {
  return size >= 0 && is_text_busy(AT_FDCWD, path, 0) ? -ETXTBSY : host_call(SYS_truncate, path, size);
}

long sys_fanotify_init(unsigned flags, int open_flags) {
  return host_call(SYS_fanotify_init, flags, exchange_open_flags(open_flags));
}

long sys_stat(Address path, Address status) { return sys_newfstatat(AT_FDCWD, path, status, 0); }

long sys_lstat(Address path, Address status) {
  return sys_newfstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

long sys_fstat(int fd, Address status) {
  if (cache::holds_descriptor(fd)) return -EBADF;
  struct stat host;
  if (const long result = host_call(SYS_fstat, fd, &host); result < 0) return result;
  memory::library_mapping.note_status(fd, host);
  return write_stat(status, host);
}

long sys_newfstatat(int directory, Address path, Address status, int flags) {
  if (cache::holds_descriptor(directory)) directory = -1;
  struct stat host;
  long result = host_call(SYS_newfstatat, directory, path, &host, flags);
  if (result < 0) return result;
  if (path == 0 || *to_pointer<char>(path) == '\0') memory::library_mapping.note_status(directory, host);
  Path storage;
  if (const char* program = followed_program(directory, path, flags, storage)) {
    result = sys(SYS_newfstatat, AT_FDCWD, program, &host, flags);
  }
  return result < 0 ? result : write_stat(status, host);
}

long sys_statx(int directory, Address path, int flags, unsigned mask, Address status) {
  if (cache::holds_descriptor(directory)) directory = -1;
  const long result = host_call(SYS_statx, directory, path, flags, mask, status);
  if (result < 0) return result;
  Path storage;
  const char* program = followed_program(directory, path, flags, storage);
  return program == nullptr ? 0 : sys(SYS_statx, AT_FDCWD, program, flags, mask, status);
}

long sys_readlink(Address path, Address buffer, int size) {
  return sys_readlinkat(AT_FDCWD, path, buffer, size);
}

long sys_readlinkat(int directory, Address path, Address buffer, int size) {
  if (size <= 0) return -EINVAL;
  // Not straight into the guest's buffer: a longer answer would leave its tail there.
  char host[PATH_MAX];
  const long result = host_call(SYS_readlinkat, directory, path, host, sizeof host);
  if (result < 0) return result;
  std::string_view target(host, result);
  Path storage;
  if (const char* program = linked_program(directory, to_pointer<char>(path), storage, Purpose::kShow))
    target = program;
  const size_t length = std::min<size_t>(target.size(), size);
  return copy_to_guest(buffer, target.data(), length) ? static_cast<long>(length) : -EFAULT;
}

}  // namespace transom::os
