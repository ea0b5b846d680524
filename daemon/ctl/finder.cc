#include "daemon/ctl/finder.h"

#include <algorithm>

#include "daemon/ctl/common.h"

namespace transom::ctl {

void Finder::add_named(const std::string& path) {
  const auto resolved = root_.resolve(path);
  if (!resolved) return fail(path + ": no such file or folder");
  if (access(root_.on_host(*resolved).c_str(), R_OK) != 0) return fail(path + ": permission denied");
  if (!add_folder(*resolved) && !add_module(*resolved))
    fail(path + ": not an x86-64 or i386 program or library");
}

void Finder::add_if_module(const std::string& path) {
  if (const auto resolved = root_.resolve(path)) add_module(*resolved);
}

std::vector<abi::Vdso> Finder::vdsos() const {
  std::vector<abi::Vdso> all;
  for (const abi::Mode mode : modes_) all.push_back(abi::vdso_for(mode != abi::Mode::k64));
  return all;
}

void Finder::fail(const std::string& message) {
  complain(message);
  ++failures;
}

struct stat Finder::status_of(const std::string& resolved) const {
  struct stat status = {};
  lstat(root_.on_host(resolved).c_str(), &status);
  return status;
}

// Links to files are followed, and links to folders are not.
bool Finder::add_folder(const std::string& resolved) {
  if (!S_ISDIR(status_of(resolved).st_mode)) return false;
  if (resolved == "/proc" || resolved == "/sys" || resolved == "/dev") return true;
  std::vector<std::string> names = posix::list_directory(root_.on_host(resolved));
  std::ranges::sort(names);
  for (const std::string& name : names) {
    const std::string path = (resolved == "/" ? "" : resolved) + "/" + name;
    if (!add_folder(path)) add_if_module(path);
  }
  return true;
}

bool Finder::add_module(const std::string& resolved) {
  const std::optional<abi::Mode> mode = root_.mode_of(resolved);
  if (!mode) return false;
  const struct stat status = status_of(resolved);
  if (!seen_.emplace(status.st_dev, status.st_ino).second) return true;
  try {
    const GuestRoot::Dependencies dependencies = root_.dependencies(resolved);
    modules.push_back({root_.on_host(resolved), status.st_size});
    modes_.insert(*mode);
    for (const std::string& name : dependencies.missing) {
      if (missing_ == Missing::kReport) complain(resolved + " needs " + name + ", which was not found");
    }
    for (const std::string& path : dependencies.found) add_module(path);
  } catch (const std::exception& error) {
    fail(resolved + ": " + error.what());
  }
  return true;
}

}  // namespace transom::ctl
