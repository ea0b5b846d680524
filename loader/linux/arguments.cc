#include "loader/linux/arguments.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "loader/base/guest_copy.h"
#include "loader/linux/open_flags.h"
#include "loader/linux/rootfs.h"
#include "loader/memory/memory.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

constexpr size_t kLargestSmallResult = sizeof(rusage);

bool flags_forbid_following(std::string_view letters, const Arguments& words) {
  for (size_t i = 0; i < letters.size(); ++i) {
    if (letters[i] == 'a') return (words[i] & AT_SYMLINK_NOFOLLOW) != 0;
    if (letters[i] == 'o') return (exchange_open_flags(words[i]) & O_NOFOLLOW) != 0;
  }
  return false;
}

void unprotect(uint64_t address, uint64_t size) {
  if (address == 0 || address >= kGuestAddressLimit || size == 0) return;
  memory::allow_kernel_writes({address, address + std::min(size, kGuestAddressLimit - address)});
}

void unprotect_vector(uint64_t vector, uint64_t length) {
  for (uint64_t i = 0; i < length && i < UIO_MAXIOV; ++i) {
    const auto piece = read_guest<iovec>(vector + i * sizeof(iovec));
    if (!piece) return;
    unprotect(to_address(piece->iov_base), piece->iov_len);
  }
}

void unprotect_message(uint64_t address) {
  const auto message = read_guest<msghdr>(address);
  if (!message) return;
  unprotect(address, sizeof(msghdr));
  unprotect(to_address(message->msg_name), message->msg_namelen);
  unprotect(to_address(message->msg_control), message->msg_controllen);
  unprotect_vector(to_address(message->msg_iov), message->msg_iovlen);
}

}  // namespace

void redirect_paths(const SyscallDescription& call, Arguments& words, PathStorage& storage) {
  const std::string_view letters = call.letters;
  Path* next = storage;
  for (size_t i = 0; i < letters.size(); ++i) {
    if (letters[i] != 'p' && letters[i] != 'l') continue;
    char path[PATH_MAX];
    if (words[i] == 0 || copy_string_from_guest(path, words[i], sizeof path) < 0) continue;
    const bool follow = letters[i] == 'p' && !flags_forbid_following(letters, words);
    const char* found = in_rootfs(runtime::process.options.rootfs, path, follow, *next++);
    if (found != path) words[i] = to_address(found);
  }
}

void unprotect_results(const SyscallDescription& call, const Arguments& words) {
  for (size_t i = 0; call.letters[i] != '\0'; ++i) {
    switch (call.letters[i]) {
      case 'b': unprotect(words[i], words[i + 1]); break;
      case 'v': unprotect_vector(words[i], words[i + 1]); break;
      case 'm': unprotect_message(words[i]); break;
      case 'w': unprotect(words[i], kLargestSmallResult); break;
      default: break;
    }
  }
}

}  // namespace transom::os
