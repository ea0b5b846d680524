#include "daemon/ctl/guest_root.h"

#include <fcntl.h>
#include <fnmatch.h>

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>

#include "daemon/posix/files.h"

namespace transom::ctl {
namespace {

constexpr int kMaxLinks = 40;
constexpr int kMaxIncludeDepth = 3;

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(separators), text.size());
    if (end != 0) parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string with_origin(std::string folder, const std::string& origin) {
  for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
    if (folder.starts_with(token)) folder.replace(0, token.size(), origin);
  }
  return folder;
}

}  // namespace

GuestRoot::GuestRoot(std::string directory) : directory_(std::move(directory)) {
  while (directory_.ends_with('/')) directory_.pop_back();
  read_library_folders("/etc/ld.so.conf", 0);
  library_folders_.insert(
      library_folders_.end(),
      {"/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib/i386-linux-gnu",
       "/usr/lib/i386-linux-gnu", "/lib32", "/usr/lib32", "/lib", "/usr/local/lib", "/usr/lib"});
}

std::optional<std::string> GuestRoot::resolve(const std::string& path) const {
  std::optional<std::string> resolved = follow_links(path);
  if (resolved == "") resolved = "/";
  return resolved && posix::exists(on_host(*resolved)) ? resolved : std::nullopt;
}

std::optional<std::string> GuestRoot::follow_links(const std::string& path) const {
  std::string resolved;
  std::vector<std::string> pending = split(path, "/");
  std::ranges::reverse(pending);
  for (int links = 0; !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (name == ".." && !resolved.empty()) resolved.resize(resolved.rfind('/'));
    if (name == "." || name == "..") continue;
    const std::string target = posix::read_link(on_host(resolved + "/" + name));
    if (target.empty()) {
      resolved += "/" + name;
      continue;
    }
    if (++links > kMaxLinks) return std::nullopt;
    if (target.starts_with('/')) resolved.clear();
    const std::vector<std::string> parts = split(target, "/");
    pending.insert(pending.end(), parts.rbegin(), parts.rend());
  }
  return resolved;
}

std::optional<abi::Mode> GuestRoot::mode_of(const std::string& resolved) const {
  struct stat status = {};
  if (stat(on_host(resolved).c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  const posix::Descriptor file(open(on_host(resolved).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::array<uint8_t, modules::ModuleFile::kHeaderBytes> start = {};
  if (read(file.get(), start.data(), start.size()) <= 0) return std::nullopt;
  return modules::ModuleFile::mode_of(start);
}

// Where the others are is up to whoever loads the file.
std::vector<std::string> GuestRoot::libraries_beside(const modules::PeFile& file,
                                                     const std::string& folder) const {
  std::vector<std::string> found;
  for (const std::string_view name : file.imported_libraries()) {
    auto path = resolve(folder + "/" + std::string(name));
    if (!path) path = resolve(folder + "/" + boost::algorithm::to_lower_copy(std::string(name)));
    if (path && is_module(*path)) found.push_back(*path);
  }
  return found;
}

GuestRoot::Dependencies GuestRoot::dependencies(const std::string& resolved) const {
  namespace interprocess = boost::interprocess;
  const interprocess::file_mapping mapping(on_host(resolved).c_str(), interprocess::read_only);
  const interprocess::mapped_region region(mapping, interprocess::read_only);
  const modules::ModuleFile module({static_cast<const uint8_t*>(region.get_address()), region.get_size()});

  const std::string origin = posix::parent_of(resolved);
  if (const modules::PeFile* file = module.as_pe()) return {libraries_beside(*file, origin), {}};
  const elf::ElfFile& file = *module.as_elf();
  std::vector<std::string> folders;
  for (const std::string_view list : file.dynamic_strings(file.dynamic(DT_RUNPATH) ? DT_RUNPATH : DT_RPATH)) {
    for (const std::string& folder : split(list, ":")) folders.push_back(with_origin(folder, origin));
  }
  folders.insert(folders.end(), library_folders_.begin(), library_folders_.end());
  // The program's own search path, which a library does not show, usually leads here.
  folders.push_back(origin);

  std::vector<std::string_view> names = file.dynamic_strings(DT_NEEDED);
  if (!file.interpreter().empty()) names.push_back(file.interpreter());
  Dependencies result;
  for (const std::string_view needed : names) {
    const std::string name = with_origin(std::string(needed), origin);
    const bool found = std::ranges::any_of(folders, [&](const std::string& folder) {
      const auto path = resolve(name.starts_with('/') ? name : folder + "/" + name);
      // As the dynamic linker does, pass over a library of the other width.
      if (!path || mode_of(*path) != (file.is_32_bit() ? abi::Mode::k32 : abi::Mode::k64)) return false;
      result.found.push_back(*path);
      return true;
    });
    if (!found) result.missing.push_back(name);
  }
  return result;
}

void GuestRoot::read_library_folders(const std::string& configuration, int depth) {
  const auto path = resolve(configuration);
  if (!path || depth > kMaxIncludeDepth) return;
  const posix::Buffer text = posix::read_file(on_host(*path));
  for (const std::string& line :
       split({reinterpret_cast<const char*>(text.bytes().data()), text.bytes().size()}, "\n")) {
    const std::vector<std::string> words = split(line.substr(0, line.find('#')), " \t\r");
    if (words.size() == 1 && words[0].starts_with('/')) library_folders_.push_back(words[0]);
    if (words.size() != 2 || words[0] != "include") continue;
    const std::string pattern =
        words[1].starts_with('/') ? words[1] : posix::parent_of(configuration) + "/" + words[1];
    const auto folder = resolve(posix::parent_of(pattern));
    if (!folder) continue;
    std::vector<std::string> names = posix::list_directory(on_host(*folder));
    std::ranges::sort(names);
    for (const std::string& name : names) {
      if (fnmatch(std::string(posix::last_component(pattern)).c_str(), name.c_str(), 0) != 0) continue;
      read_library_folders(*folder + "/" + name, depth + 1);
    }
  }
}

}  // namespace transom::ctl
