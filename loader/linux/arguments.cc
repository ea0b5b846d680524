#include "loader/linux/arguments.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/limits.h>

#include "loader/base/guest_copy.h"
#include "loader/base/rootfs.h"
#include "loader/linux/i386/entry.h"
#include "loader/linux/open_flags.h"
#include "loader/linux/thread_data.h"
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

Arguments guest_arguments(runtime::Thread& thread) {
  return thread_data(thread).is_i386_call ? i386::arguments_of(thread) : arguments_of(thread);
}

uint32_t call_architecture(runtime::Thread& thread) {
  return thread_data(thread).is_i386_call ? AUDIT_ARCH_I386 : AUDIT_ARCH_X86_64;
}

Call call_under_way(runtime::Thread& thread) {
  if (const Call* widened = thread_data(thread).widened_call) return *widened;
  return {static_cast<uint32_t>(thread.registers.gpr[abi::kRax]), arguments_of(thread)};
}

}  // namespace transom::os
