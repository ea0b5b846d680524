#include "loader/linux/arguments.h"

#include <fcntl.h>
#include <linux/limits.h>

#include "loader/base/guest_copy.h"
#include "loader/base/rootfs.h"
#include "loader/linux/open_flags.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

bool flags_forbid_following(std::string_view letters, const Arguments& words) {
  for (size_t i = 0; i < letters.size(); ++i) {
    if (letters[i] == 'a') return (words[i] & AT_SYMLINK_NOFOLLOW) != 0;
    if (letters[i] == 'o') return (exchange_open_flags(words[i]) & O_NOFOLLOW) != 0;
  }
  return false;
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

}  // namespace transom::os
