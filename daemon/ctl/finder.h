#pragma once

#include <sys/stat.h>

#include <set>

#include "daemon/ctl/guest_root.h"
#include "loader/abi/vdso.h"

namespace transom::ctl {

// Gathers modules, each once, with all that they depend on. It prints what goes wrong.
class Finder {
 public:
  struct Module {
    std::string path;  // on this machine
    off_t size;
  };

  // What to do about a library that is needed and not found.
  enum class Missing : uint8_t { kReport, kIgnore };

  explicit Finder(const std::string& root, Missing missing = Missing::kReport)
      : root_(root), missing_(missing) {}

  // Something that the user named, and so expects to be there.
  void add_named(const std::string& path);
  void add_if_module(const std::string& path);

  std::vector<Module> modules;
  size_t failures = 0;

  // No file holds them, yet nearly every program calls one.
  [[nodiscard]] std::vector<abi::Vdso> vdsos() const;

 private:
  void fail(const std::string& message);
  [[nodiscard]] struct stat status_of(const std::string& resolved) const;
  bool add_folder(const std::string& resolved);
  bool add_module(const std::string& resolved);

  GuestRoot root_;
  Missing missing_;
  std::set<abi::Mode> modes_;
  std::set<std::pair<dev_t, ino_t>> seen_;
};

}  // namespace transom::ctl
