#include "daemon/ctl/layers.h"

#include <fcntl.h>

#include <array>
#include <filesystem>
#include <unordered_set>

#include "daemon/ctl/guest_root.h"
#include "daemon/ctl/tar.h"
#include "daemon/posix/files.h"

namespace transom::ctl {
namespace {

constexpr std::string_view kWhiteout = ".wh.";
constexpr std::string_view kOpaqueWhiteout = ".wh..wh..opq";

// Paths here start at the tree's root, and have no link before their last part.
class Layer {
 public:
  explicit Layer(const GuestRoot& root) : root_(root) {}

  void add(const TarReader::Member& member, TarReader& tar) {
    const std::string path = place_of(member.path);
    if (path.empty()) return;
    const std::string folder = path.substr(0, path.rfind('/'));
    const std::string_view name = posix::last_component(path);
    if (name == kOpaqueWhiteout) return hide_children(folder);
    if (name.starts_with(kWhiteout)) {
      const std::string hidden(name.substr(kWhiteout.size()));
      if (hidden.empty() || hidden == "." || hidden == "..") throw std::runtime_error("a whiteout of no file");
      return hide(folder + "/" + hidden);
    }

    const std::string file = root_.on_host(path);
    posix::make_directories(root_.on_host(folder), 0700);
    for (std::string part = path; !part.empty() && own_.insert(part).second;) part.resize(part.rfind('/'));
    if (member.is_folder && is_folder(path)) return;
    std::filesystem::remove_all(file);
    if (!member.hard_link_target.empty()) {
      posix::check(link(root_.on_host(place_of(member.hard_link_target)).c_str(), file.c_str()), "link");
    } else if (!member.link_target.empty()) {
      posix::check(symlink(member.link_target.c_str(), file.c_str()), "symlink");
    } else if (member.is_folder) {
      posix::check(mkdir(file.c_str(), 0700), "mkdir");
    } else {
      write_file(path, tar);
    }
  }

 private:
  // Empty for the root.
  [[nodiscard]] std::string place_of(const std::string& name) const {
    std::string path = std::filesystem::path("/" + name).lexically_normal();
    while (path.ends_with('/')) path.pop_back();
    if (path.empty()) return path;
    const std::optional<std::string> folder = root_.follow_links(posix::parent_of(path));
    if (!folder) throw std::runtime_error("a loop of links");
    return *folder + "/" + std::string(posix::last_component(path));
  }

  [[nodiscard]] bool is_folder(const std::string& path) const {
    return std::filesystem::is_directory(std::filesystem::symlink_status(root_.on_host(path)));
  }

  // A whiteout hides only what lower layers have, wherever it stands in its own.
  void hide(const std::string& path) const {
    if (!own_.contains(path)) {
      std::filesystem::remove_all(root_.on_host(path));
    } else if (is_folder(path)) {
      hide_children(path);
    }
  }

  void hide_children(const std::string& folder) const {
    for (const std::string& name : posix::list_directory(root_.on_host(folder))) hide(folder + "/" + name);
  }

  void write_file(const std::string& path, TarReader& tar) const {
    const posix::Descriptor file = posix::open_file(root_.on_host(path), O_WRONLY | O_CREAT | O_EXCL, 0600);
    std::array<uint8_t, 4> bytes = {};
    const std::span<const uint8_t> start = tar.read(bytes);
    const std::string_view magic(reinterpret_cast<const char*>(start.data()), start.size());
    if (magic != ELFMAG && !magic.starts_with("MZ") && !path.starts_with("/etc/")) return;
    posix::write_all(file, start);
    tar.copy_to(file);
  }

  const GuestRoot& root_;
  std::unordered_set<std::string> own_;  // with their folders
};

}  // namespace

void unpack_layers(const std::vector<std::string>& layers, const std::string& folder) {
  posix::check(mkdir(folder.c_str(), 0700), folder);
  const GuestRoot root(folder);
  for (size_t index = 0; index < layers.size(); ++index) {
    const std::string name = "layer " + std::to_string(index + 1);
    const posix::Descriptor file = posix::open_file(layers[index], O_RDONLY);
    TarReader tar(file, name, TarReader::End::kOptional);
    Layer layer(root);
    while (const std::optional<TarReader::Member> member = tar.next()) {
      try {
        layer.add(*member, tar);
      } catch (const std::exception& error) {
        throw std::runtime_error(name + ": " + member->path + ": " + error.what());
      }
    }
  }
}

}  // namespace transom::ctl
