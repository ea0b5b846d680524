// Calls on descriptors themselves, from which those that the loader holds are hidden.
#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "loader/base/bits.h"
#include "loader/base/text.h"
#include "loader/cache/access.h"
#include "loader/linux/calls.h"
#include "loader/linux/host_call.h"
#include "loader/linux/memory_files.h"
#include "loader/linux/open_flags.h"
#include "loader/linux/procfs.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

using Entry [[gnu::aligned(1)]] = dirent64;

bool names_held_descriptor(const Entry& entry) {
  const auto number = parse_decimal(entry.d_name);
  return number && *number <= INT32_MAX && cache::holds_descriptor(static_cast<int>(*number));
}

// Returns the size of what is left.
long remove_held_entries(int fd, char* entries, long size) {
  for (long offset = 0; offset < size;) {
    const auto& entry = *reinterpret_cast<const Entry*>(entries + offset);
    const long length = entry.d_reclen;
    if (names_held_descriptor(entry) && lists_own_descriptors(fd)) {
      size -= length;
      std::memmove(entries + offset, entries + offset + length, size - offset);
    } else {
      offset += length;
    }
  }
  return size;
}

// Many programs close standard error as they end, to learn of a failed write.
void before_closing(unsigned first, unsigned last) {
  if (first <= STDERR_FILENO && last >= STDERR_FILENO && runtime::process.options.stats)
    cache::hold_standard_error();
}

}  // namespace

// It is not restartable: the descriptor is gone even after EINTR.
long sys_close(int fd) {
  before_closing(fd, fd);
  return cache::holds_descriptor(fd) ? -EBADF : sys(SYS_close, fd);
}

long sys_close_range(unsigned first, unsigned last, unsigned flags) {
  if (first > last) return -EINVAL;
  before_closing(first, last);
  for (int held; (held = cache::next_held_descriptor(first)) >= 0 && static_cast<unsigned>(held) <= last;) {
    if (static_cast<unsigned>(held) > first) {
      if (const long error = sys(SYS_close_range, first, held - 1, flags)) return error;
    }
    first = held + 1;
  }
  // An empty range must still have its flags checked and obeyed.
  if (first > last) first = last = UINT32_MAX;
  return sys(SYS_close_range, first, last, flags);
}

long sys_dup(int fd) { return cache::holds_descriptor(fd) ? -EBADF : sys(SYS_dup, fd); }

long sys_dup2(int fd, int new_fd) {
  if (fd != new_fd) return sys_dup3(fd, new_fd, 0);
  const long result = sys_fcntl(fd, F_GETFD, 0);
  return result < 0 ? result : fd;
}

long sys_dup3(int fd, int new_fd, int flags) {
  if (cache::holds_descriptor(new_fd)) cache::vacate_descriptor(new_fd);
  return cache::holds_descriptor(fd) ? -EBADF : sys(SYS_dup3, fd, new_fd, flags);
}

long sys_fcntl(int fd, int command, uint64_t argument) {
  if (cache::holds_descriptor(fd)) return -EBADF;
  const long result =
      host_call(SYS_fcntl, fd, command, command == F_SETFL ? exchange_open_flags(argument) : argument);
  return command == F_GETFL && result >= 0 ? exchange_open_flags(result) : result;
}

long sys_pread64(int fd, Address buffer, uint64_t size, uint64_t offset) {
  const long result = host_call(SYS_pread64, fd, buffer, size, offset);
  if (offset == 0 && buffer % kGuestPageSize == 0 && result > 0) memory::notice_start_of_file(fd, buffer);
  return result;
}

long sys_sendmsg(int fd, Address message, int flags) {
  before_sending(message, 1);
  return host_call(SYS_sendmsg, fd, message, flags);
}

long sys_sendmmsg(int fd, Address messages, unsigned count, int flags) {
  before_sending(messages, count);
  return host_call(SYS_sendmmsg, fd, messages, count, flags);
}

long sys_pipe(Address fds) { return sys_pipe2(fds, 0); }

long sys_pipe2(Address fds, int flags) { return sys(SYS_pipe2, fds, exchange_open_flags(flags)); }

long sys_getdents64(int fd, Address buffer, unsigned size) {
  for (;;) {
    const long filled = host_call(SYS_getdents64, fd, buffer, size);
    if (filled <= 0 || cache::next_held_descriptor(0) < 0) return filled;
    // Nothing at all would read as the end of the directory.
    if (const long left = remove_held_entries(fd, to_pointer<char>(buffer), filled)) return left;
  }
}

// The old record is as long as the new one, but has its type last rather than before the name.
long sys_getdents(int fd, Address buffer, unsigned size) {
  const long filled = sys_getdents64(fd, buffer, size);
  for (long offset = 0; offset < filled;) {
    auto& entry = *to_pointer<Entry>(buffer + offset);
    const unsigned char type = entry.d_type;
    std::memmove(to_pointer(buffer + offset + offsetof(Entry, d_type)), entry.d_name,
                 std::strlen(entry.d_name) + 1);
    offset += entry.d_reclen;
    *to_pointer<unsigned char>(buffer + offset - 1) = type;
  }
  return filled;
}

}  // namespace transom::os
