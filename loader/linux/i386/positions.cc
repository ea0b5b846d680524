// Positions in files and directories.
//
// In an ext4 directory a position is a hash, of which a 64-bit process gets 63 bits and a 32-bit one the upper
// 31. The C library fails readdir if it gets more, so the loader takes the rest away and puts it back.
#include <dirent.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "loader/linux/i386/calls.h"
#include "loader/linux/i386/conversion.h"

namespace transom::os::i386 {
namespace {

constexpr unsigned kLostBits = 32;
constexpr size_t kNameOffset = offsetof(dirent64, d_name);

struct [[gnu::packed]] EntryHeader {
  uint64_t inode;
  uint64_t next_position;
  uint16_t size;
  uint8_t type;
};
static_assert(sizeof(EntryHeader) == kNameOffset);

// The name follows, and the type is in the record's last byte.
struct [[gnu::packed]] OldEntryHeader {
  uint32_t inode;
  uint32_t next_position;
  uint16_t size;
};

// Until then, no position that the guest knows is a hash.
constinit std::atomic<bool> has_listed_hashes = false;

bool may_have_hashes(int fd) {
  struct statfs system;
  return !failed(sys(SYS_fstatfs, fd, &system)) &&
         (system.f_type == EXT4_SUPER_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC);
}

bool has_hashes(int fd) {
  struct stat status;
  if (failed(sys(SYS_fstat, fd, &status)) || !S_ISDIR(status.st_mode)) return false;
  const long position = sys(SYS_lseek, fd, 0, SEEK_CUR);
  const long end = sys(SYS_lseek, fd, 0, SEEK_END);
  sys(SYS_lseek, fd, position, SEEK_SET);
  return end == INT64_MAX;
}

template <typename Visit>
void for_each_entry(char* entries, long size, Visit visit) {
  for (long offset = 0; offset < size;) {
    auto& entry = *reinterpret_cast<EntryHeader*>(entries + offset);
    offset += entry.size;
    visit(entry);
  }
}

// Runs deliver(entries, size) on the next entries that fit.
template <typename Deliver>
long list(int fd, uint32_t capacity, Deliver deliver) {
  capacity = std::min<uint32_t>(capacity, 64 * kKiB);
  const Scratch entries(capacity);
  const long size = wide("getdents64", fd, entries.address(), capacity);
  if (size <= 0) return size;
  bool is_long = false;
  for_each_entry(entries.get(), size, [&](EntryHeader& entry) { is_long |= entry.next_position > UINT32_MAX; });
  if (is_long && may_have_hashes(fd)) {
    has_listed_hashes.store(true, std::memory_order_relaxed);
    for_each_entry(entries.get(), size, [](EntryHeader& entry) { entry.next_position >>= kLostBits; });
  }
  return deliver(entries.get(), size);
}

}  // namespace

long sys_lseek(int fd, int64_t offset, int origin) {
  const bool is_hash = offset > 0 && offset <= INT32_MAX && origin == SEEK_SET &&
                       has_listed_hashes.load(std::memory_order_relaxed) && has_hashes(fd);
  // The end of a directory has all its bits set.
  if (is_hash) offset = offset == INT32_MAX ? INT64_MAX : offset << kLostBits;
  const long position = wide("lseek", fd, offset, origin);
  return position > UINT32_MAX && (is_hash || has_hashes(fd)) ? position >> kLostBits : position;
}

long sys__llseek(int fd, uint64_t high, uint64_t low, Address position, int origin) {  // NOLINT: see calls.h
  const long result = sys_lseek(fd, static_cast<int64_t>(high << 32 | low), origin);
  return result < 0 ? result : answer(0, position, result);
}

long sys_getdents64(int fd, Address buffer, uint32_t size) {
  return list(fd, size, [&](const char* entries, long filled) {
    return copy_to_guest(buffer, entries, filled) ? filled : -EFAULT;
  });
}

// Each old record is the shorter, so it can take the new one's place.
long sys_getdents(int fd, Address buffer, uint32_t size) {
  return list(fd, size, [&](char* entries, long filled) -> long {
    char* next = entries;
    bool fits = true;
    for_each_entry(entries, filled, [&](const EntryHeader& in_place) {
      const EntryHeader entry = in_place;
      const char* name = reinterpret_cast<const char*>(&in_place) + kNameOffset;
      const size_t name_size = std::strlen(name) + 1;
      const OldEntryHeader old = {static_cast<uint32_t>(entry.inode),
                                  static_cast<uint32_t>(entry.next_position),
                                  static_cast<uint16_t>(align_up(sizeof old + name_size + 1, 4))};
      fits = fits && old.inode == entry.inode;
      std::memcpy(next, &old, sizeof old);
      std::memmove(next + sizeof old, name, name_size);
      next += old.size;
      next[-1] = static_cast<char>(entry.type);
    });
    if (!fits) return -EOVERFLOW;
    return copy_to_guest(buffer, entries, next - entries) ? next - entries : -EFAULT;
  });
}

}  // namespace transom::os::i386
