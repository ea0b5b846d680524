#include "daemon/cache/store.h"

#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "daemon/cache/build.h"
#include "daemon/posix/files.h"

namespace transom::cache {
namespace {

constexpr size_t kModuleNameLength = 2 * sizeof(abi::ModuleId);

template <typename Key>
std::string name_with_variant(const Key& key, abi::Variant variant) {
  std::array<char, abi::kMaxLinkName> name;
  return {name.data(), abi::write_suffix(abi::write_name(name.data(), key), variant)};
}

// The daemon may not give files away, but it may grant access. Where the file system has no access lists the
// directory stays closed, and the user gets each image from the daemon.
void admit(const std::string& directory, uid_t user) {
  constexpr auto kNobody = static_cast<uint32_t>(ACL_UNDEFINED_ID);
  const struct {
    posix_acl_xattr_header header;
    std::array<posix_acl_xattr_entry, 5> entries;
  } list = {{POSIX_ACL_XATTR_VERSION},
            {{{ACL_USER_OBJ, ACL_READ | ACL_WRITE | ACL_EXECUTE, kNobody},
              {ACL_USER, ACL_READ | ACL_EXECUTE, user},
              {ACL_GROUP_OBJ, 0, kNobody},
              {ACL_MASK, ACL_READ | ACL_EXECUTE, kNobody},
              {ACL_OTHER, 0, kNobody}}}};
  setxattr(directory.c_str(), "system.posix_acl_access", &list, sizeof list, 0);
}

}  // namespace

const std::string& boot_name() {
  // Without /proc no loader can find the memo either, and a name of this process's own vouches for no boot.
  static const std::string name = [] {
    const posix::Descriptor file(open(abi::kBootIdPath, O_RDONLY | O_CLOEXEC));
    if (!file) return "unknown-" + std::to_string(time(nullptr));
    const posix::Buffer text = posix::read_start(file, abi::kBootNameLength);
    return std::string(text.bytes().begin(), text.bytes().end());
  }();
  return name;
}

std::string name_of(const abi::ModuleId& module) { return name_of(module, {}).substr(0, kModuleNameLength); }

std::string name_of(const abi::ModuleId& module, abi::Variant variant) {
  return name_with_variant(module, variant);
}

std::optional<abi::ModuleId> module_in(std::string_view name) {
  if (name.size() < kModuleNameLength) return std::nullopt;
  abi::ModuleId module = {};
  for (size_t index = 0; index < module.size(); ++index) {
    const char* digits = &name[2 * index];
    if (std::from_chars(digits, digits + 2, module[index], 16).ptr != digits + 2) return std::nullopt;
  }
  return module;
}

std::optional<abi::Variant> variant_in(std::string_view name) {
  const auto module = module_in(name);
  if (!module || name.size() != kModuleNameLength + 3) return std::nullopt;
  const auto* letter = std::ranges::find(abi::kOrderingLetters, name.back());
  if (letter == abi::kOrderingLetters.end()) return std::nullopt;
  const abi::Variant variant = {static_cast<abi::FeatureLevel>((name[kModuleNameLength + 1] - '0') & 15),
                                static_cast<abi::Ordering>(letter - abi::kOrderingLetters.begin())};
  if (variant.level > abi::kLastLevel || name_of(*module, variant) != name) return std::nullopt;
  return variant;
}

std::string Store::images() const { return directory + "/" + build_name(); }

std::string Store::source_path(const abi::ModuleId& module) const { return sources() + "/" + name_of(module); }

std::string Store::origin_path(const abi::ModuleId& module) const { return source_path(module) + ".origin"; }

std::string Store::image_path(const abi::ModuleId& module, abi::Variant variant) const {
  return images() + "/" + name_of(module, variant);
}

std::string Store::memo_path(const abi::ModuleId& module, abi::Variant variant) const {
  return memo() + "/" + name_of(module, variant);
}

std::string Store::memo_path(const abi::FileIdentity& file, abi::Variant variant) const {
  return memo() + "/" + name_with_variant(file, variant);
}

void Store::create() const {
  // A private cache may be in a directory that others can enter. In the system's, the store itself is the gate.
  const mode_t inner_mode = readers == Readers::kOwner ? 0700 : 0755;
  if (readers == Readers::kOneUser) posix::make_directories(posix::parent_of(directory), 0711);
  if (readers == Readers::kNobody) posix::make_directories(posix::parent_of(directory), 0700);
  const auto make = [](const std::string& path, mode_t mode) {
    if (mkdir(path.c_str(), mode) != 0 && errno != EEXIST) posix::check(-1, "cannot create " + path);
  };
  make(directory, readers == Readers::kEveryone ? 0755 : 0700);
  if (readers == Readers::kOneUser) admit(directory, party);
  for (const std::string& path : {sources(), images(), memo()}) make(path, inner_mode);
}

void Store::link(const std::string& memo_path, const Store& holder, const abi::ModuleId& module,
                 abi::Variant variant) const {
  const std::string folder = holder == *this ? ".." : "../../../../public/" + std::string(build_name());
  const std::string target = folder + "/" + name_of(module, variant);
  if (posix::read_link(memo_path) == target) return;
  unlink(memo_path.c_str());
  if (symlink(target.c_str(), memo_path.c_str()) != 0 && errno != EEXIST) posix::check(-1, memo_path);
}

}  // namespace transom::cache
