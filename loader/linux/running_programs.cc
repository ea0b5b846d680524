#include "loader/linux/running_programs.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/base/descriptor.h"
#include "loader/base/function_ref.h"
#include "loader/cache/location.h"
#include "loader/cache/own_descriptors.h"
#include "loader/linux/procfs.h"
#include "loader/linux/published.h"
#include "loader/runtime/process.h"

namespace transom::os {
namespace {

using Folder = Text<48>;

bool leads_to(const char* path, const struct stat& file) {
  struct stat found;
  return !failed(sys(SYS_newfstatat, AT_FDCWD, path, &found, 0)) && found.st_dev == file.st_dev &&
         found.st_ino == file.st_ino;
}

// `test` gets the path of each entry whose name is a number.
bool any_numbered_entry(const Folder& folder, FunctionRef<bool(Folder)> test) {
  const Descriptor listing = Descriptor::open(folder.c_str(), O_RDONLY | O_DIRECTORY);
  alignas(dirent64) char buffer[2048];
  for (long size; (size = sys(SYS_getdents64, listing.get(), buffer, sizeof buffer)) > 0;) {
    for (long next = 0; next < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer + next);
      const std::optional<uint64_t> number = parse_decimal(entry->d_name);
      if (number && test(Folder(folder, *number))) return true;
      next += entry->d_reclen;
    }
  }
  return false;
}

bool runs_here(const struct stat& file) {
  if (file.st_ino != runtime::process.program_file.identity.inode) return false;
  Path storage;
  return leads_to(linked_program(AT_FDCWD, "/proc/self/exe", storage), file);
}

bool runs_elsewhere(const struct stat& file) {
  Path name;
  struct stat loader;
  if (!published_program(AT_FDCWD, "/proc/self/", name) ||
      failed(sys(SYS_newfstatat, AT_FDCWD, cache::kLoaderPath, &loader, 0))) {
    return false;
  }
  return any_numbered_entry(Folder("/proc/"), [&](Folder process) {
    process.append('/');
    name.truncate(0);
    const auto is_published = [&] { return published_program(AT_FDCWD, process.view(), name); };
    if (!is_published()) {
      // A loader that is still starting has the program open.
      if (!leads_to(Folder(process, "exe").c_str(), loader)) return false;
      if (any_numbered_entry(Folder(process, "fd/"), [&](Folder fd) { return leads_to(fd.c_str(), file); }))
        return true;
      if (!is_published()) return false;
    }
    // The second is for another mount namespace.
    return leads_to(name.c_str(), file) || leads_to(Path(process, "root", name).c_str(), file);
  });
}

}  // namespace

bool may_overwrite(uint64_t flags) {
  return ((flags & O_ACCMODE) == O_WRONLY || (flags & O_ACCMODE) == O_RDWR || (flags & O_TRUNC) != 0) &&
         (flags & (O_PATH | O_DIRECTORY)) == 0 && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
}

bool is_text_busy(int directory, uint64_t path, int flags) {
  struct stat file;
  if (failed(sys(SYS_newfstatat, directory, path, &file, flags)) || !S_ISREG(file.st_mode) || file.st_size == 0)
    return false;
  Path storage;
  const char* linked = path == 0 ? nullptr : linked_program(directory, to_pointer<char>(path), storage);
  const bool runnable = (file.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0;
  const auto search = [&] { return long{runs_elsewhere(file)}; };
  if (linked == nullptr && !runs_here(file) && !(runnable && cache::with_own_descriptors(-1, search) == 1))
    return false;
  const long access = linked != nullptr ? sys(SYS_faccessat2, AT_FDCWD, linked, W_OK, AT_EACCESS)
                                        : sys(SYS_faccessat2, directory, path, W_OK, flags | AT_EACCESS);
  return access != -EACCES && access != -EROFS;
}

}  // namespace transom::os
