#include "loader/linux/memory_files.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>

#include "loader/base/guest_copy.h"
#include "loader/base/syscall.h"
#include "loader/code/process_memory.h"
#include "loader/linux/thread_data.h"

namespace transom::os {
namespace {

using code::Aliases;
using Use = Aliases::Use;

void use(int fd, Use how) {
  if (fd != Aliases::kAnyDescriptor && !Aliases::may_watch(fd)) return;
  // A vfork child has a table of its own, which it is about to give to another program.
  const bool is_child = thread_data().freed_by_parent;
  if (!is_child || how != Use::kClosing)
    code::process_memory.lock()->aliases.before_use(fd, is_child ? Use::kByChild : how);
}

void use_argument(uint64_t word, Use how) {
  if (const int fd = static_cast<int>(word); fd >= 0) use(fd, how);
}

bool only_grows(int fd, int64_t size) {
  struct stat status;
  return !failed(sys(SYS_fstat, fd, &status)) && size >= status.st_size;
}

}  // namespace

void watch_call(uint32_t number, const Arguments& words) {
  const int fd = static_cast<int>(words[0]);
  switch (number) {
    case number_of("ftruncate"):
      if (!Aliases::may_watch(fd) || only_grows(fd, static_cast<int64_t>(words[1]))) return;
      [[fallthrough]];
    case number_of("write"):
    case number_of("pwrite64"):
    case number_of("writev"):
    case number_of("pwritev"):
    case number_of("pwritev2"):
    case number_of("fallocate"):
    case number_of("sendfile"):
    case number_of("ioctl"): return use_argument(words[0], Use::kWriting);
    case number_of("splice"):
    case number_of("copy_file_range"): return use_argument(words[2], Use::kWriting);
    case number_of("truncate"):
    case number_of("io_submit"): return use(Aliases::kAnyDescriptor, Use::kWriting);
    case number_of("fcntl"):
      if (const int command = static_cast<int>(words[1]); command != F_DUPFD && command != F_DUPFD_CLOEXEC &&
                                                          (command != F_SETFD || (words[2] & FD_CLOEXEC) != 0))
        return;
      [[fallthrough]];
    case number_of("dup"):
    case number_of("dup2"):
    case number_of("dup3"): return use_argument(words[0], Use::kCopying);
    case number_of("io_uring_enter"):
    case number_of("io_uring_register"): return use(Aliases::kAnyDescriptor, Use::kLeaving);
    case number_of("close"): return use_argument(words[0], Use::kClosing);
    default: return;
  }
}

void watch_result(uint32_t number, long result) {
  constexpr uint32_t kOpeners[] = {number_of("open"),        number_of("creat"),
                                   number_of("openat"),      number_of("openat2"),
                                   number_of("pidfd_getfd"), number_of("open_by_handle_at")};
  if (result >= 0 && std::ranges::find(kOpeners, number) != std::end(kOpeners))
    code::process_memory.lock()->aliases.notice_opened(static_cast<int>(result));
}

void before_sending(uint64_t messages, unsigned count) {
  if (!code::follows_open_files.load(std::memory_order_relaxed)) return;
  for (unsigned i = 0; i < std::min<unsigned>(count, IOV_MAX); ++i) {
    msghdr message;
    if (!copy_from_guest(&message, messages + (i * sizeof(mmsghdr)), sizeof message)) return;
    if (message.msg_controllen != 0) return use(Aliases::kAnyDescriptor, Use::kLeaving);
  }
}

}  // namespace transom::os
