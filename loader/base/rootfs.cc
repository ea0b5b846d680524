#include "loader/base/rootfs.h"

#include <fcntl.h>
#include <linux/limits.h>

#include <algorithm>

#include "loader/base/syscall.h"

namespace transom {
namespace {

constexpr int kMaxLinks = 40;  // the kernel's limit

// A tree has these folders too, but empty: the user's files and the kernel's are the host's.
bool belongs_to_host(std::string_view path) {
  constexpr char kFolders[][10] = {"/dev",  "/home", "/media", "/mnt", "/proc",
                                   "/root", "/run",  "/sys",   "/tmp", "/var/tmp"};
  return std::ranges::find(kFolders, path) != std::end(kFolders);
}

// The part of a path that is still to be resolved. It ends at the end of its buffer, so that a link's target
// can be put in front.
class Remainder {
 public:
  [[nodiscard]] bool empty() const { return next_ == std::end(bytes_); }

  [[nodiscard]] bool prepend(std::string_view text) {
    if (text.size() > static_cast<size_t>(next_ - bytes_)) return false;
    next_ -= text.size();
    std::memcpy(next_, text.data(), text.size());
    return true;
  }

  std::string_view take_component() {
    while (!empty() && *next_ == '/') ++next_;
    const char* first = next_;
    while (!empty() && *next_ != '/') ++next_;
    return {first, next_};
  }

 private:
  char bytes_[PATH_MAX];
  char* next_ = std::end(bytes_);
};

}  // namespace

const char* in_rootfs(const char* root, const char* path, bool follow, Path& storage) {
  if (root == nullptr || path[0] != '/') return path;
  Remainder rest;
  if (!rest.prepend(path)) return path;
  storage.truncate(0);
  const size_t root_size = storage.append(root).size();
  int links = 0;
  bool final_slash = false;
  while (!rest.empty()) {
    const std::string_view name = rest.take_component();
    final_slash = name.empty() || name == ".";
    if (final_slash) continue;
    if (name == "..") {
      if (storage.size() > root_size) storage.truncate(storage.view().rfind('/'));
      continue;
    }
    const size_t parent_size = storage.size();
    storage.append('/', name);
    if (storage.overflowed() || belongs_to_host(storage.c_str() + root_size)) return path;
    char target[PATH_MAX];
    const long size = sys(SYS_readlinkat, AT_FDCWD, storage.c_str(), target, sizeof target);
    if (size == -EINVAL) continue;  // it exists, and is no link
    if (size <= 0) return path;
    if (rest.empty() && !follow) break;
    if (++links > kMaxLinks || !rest.prepend({target, static_cast<size_t>(size)})) return path;
    storage.truncate(target[0] == '/' ? root_size : parent_size);
  }
  if (storage.size() == root_size) return path;
  if (final_slash) storage.append('/');
  return storage.c_str();
}

}  // namespace transom
