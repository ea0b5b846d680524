// An x86-64 file tree as a guest would see it: this machine's, or an unpacked container image.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/modules/module_file.h"

namespace transom::ctl {

class GuestRoot {
 public:
  struct Dependencies {
    std::vector<std::string> found;  // resolved
    std::vector<std::string> missing;
  };

  explicit GuestRoot(std::string directory);

  // Follows every link in an absolute path without leaving the tree. None if there is no such file.
  [[nodiscard]] std::optional<std::string> resolve(const std::string& path) const;
  // The same for a file that need not exist. Empty for the root, and none for a loop.
  [[nodiscard]] std::optional<std::string> follow_links(const std::string& path) const;
  // Where a resolved path is on this machine.
  [[nodiscard]] std::string on_host(const std::string& resolved) const { return directory_ + resolved; }
  [[nodiscard]] bool is_module(const std::string& resolved) const { return mode_of(resolved).has_value(); }
  // Nothing if it is no module.
  [[nodiscard]] std::optional<abi::Mode> mode_of(const std::string& resolved) const;

  // The interpreter and the libraries that a module names itself. Throws elf::FormatError.
  [[nodiscard]] Dependencies dependencies(const std::string& resolved) const;

 private:
  [[nodiscard]] std::vector<std::string> libraries_beside(const modules::PeFile& file,
                                                          const std::string& folder) const;
  void read_library_folders(const std::string& configuration, int depth);

  std::string directory_;  // with no slash at the end
  std::vector<std::string> library_folders_;
};

}  // namespace transom::ctl
