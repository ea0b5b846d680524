// A directory of modules and images with one set of readers. loader/abi/cache_layout.h gives its layout.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "daemon/cache/party.h"
#include "loader/abi/cache_layout.h"

namespace transom::cache {

inline constexpr const char* kVdsoOrigin = "[vdso]";

// The name of this boot's memo.
const std::string& boot_name();

std::string name_of(const abi::ModuleId& module);
std::string name_of(const abi::ModuleId& module, abi::Variant variant);
// Reads the MODULE at the start of a file's name, and the VARIANT of an image's name.
std::optional<abi::ModuleId> module_in(std::string_view name);
std::optional<abi::Variant> variant_in(std::string_view name);

struct Store {
  enum class Readers : uint8_t { kOwner, kEveryone, kOneUser, kNobody };

  std::string directory;  // empty for the one store of an in-memory daemon, which has no paths
  Readers readers = Readers::kOwner;
  Party party = 0;  // whose share it takes: the one user, or for kNobody a container

  [[nodiscard]] bool is_in_memory() const { return directory.empty(); }

  [[nodiscard]] std::string sources() const { return directory + "/sources"; }
  [[nodiscard]] std::string images() const;
  [[nodiscard]] std::string memo() const { return images() + "/" + boot_name(); }

  [[nodiscard]] std::string source_path(const abi::ModuleId& module) const;
  // A link to where the module was first seen, so that people can tell what it is.
  [[nodiscard]] std::string origin_path(const abi::ModuleId& module) const;
  [[nodiscard]] std::string image_path(const abi::ModuleId& module, abi::Variant variant) const;
  [[nodiscard]] std::string memo_path(const abi::ModuleId& module, abi::Variant variant) const;
  [[nodiscard]] std::string memo_path(const abi::FileIdentity& file, abi::Variant variant) const;

  // Makes whichever of its directories are missing.
  void create() const;
  // Points one of this store's memo paths at an image in `holder`. The link works wherever the cache is
  // mounted.
  void link(const std::string& memo_path, const Store& holder, const abi::ModuleId& module,
            abi::Variant variant) const;

  friend bool operator==(const Store&, const Store&) = default;
};

}  // namespace transom::cache
