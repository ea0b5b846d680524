#include "loader/code/module_file.h"

#include <fcntl.h>

#include "loader/base/syscall.h"

namespace transom::code {
namespace {

ModuleFile described_by(const struct statx& file) {
  return {abi::identity_of(file), file.stx_uid, file.stx_mode};
}

statx_timestamp timestamp(const timespec& time) {
  return {time.tv_sec, static_cast<uint32_t>(time.tv_nsec), 0};
}

}  // namespace

long ModuleFile::read(int fd) {
  struct statx file = {};
  const long result = sys(SYS_statx, fd, "", AT_EMPTY_PATH, abi::kIdentityMask, &file);
  *this = described_by(file);
  return result;
}

ModuleFile ModuleFile::from(const struct stat& file) {
  // The kernel's new_encode_dev.
  const auto device = static_cast<uint32_t>(file.st_dev);
  struct statx extended = {};
  extended.stx_dev_major = device >> 8 & 0xfff;
  extended.stx_dev_minor = (device & 0xff) | (device >> 12 & ~0xffU);
  // A file system with no device of its own is told by its mount.
  if (extended.stx_dev_major == 0) return {};
  extended.stx_ino = file.st_ino;
  extended.stx_size = file.st_size;
  extended.stx_mtime = timestamp(file.st_mtim);
  extended.stx_ctime = timestamp(file.st_ctim);
  extended.stx_uid = file.st_uid;
  extended.stx_mode = file.st_mode;
  return described_by(extended);
}

}  // namespace transom::code
