#include "daemon/ctl/container_image.h"

#include <fcntl.h>

#include <algorithm>
#include <set>

#include "daemon/cache/store.h"
#include "daemon/ctl/common.h"
#include "daemon/ctl/finder.h"
#include "daemon/ctl/layers.h"
#include "loader/abi/vdso.h"

namespace transom::ctl {
namespace {

cache::Snapshot snapshot_at(const std::string& path) {
  return cache::take_snapshot(posix::open_file(path, O_RDONLY));
}

}  // namespace

posix::Buffer ImageModule::read() const { return snapshot_at(file).copy; }

size_t count_files(const std::vector<ImageModule>& modules) {
  return std::ranges::count_if(modules, [](const ImageModule& module) { return !abi::is_vdso(module.id); });
}

ImageModules modules_in_layers(const std::vector<std::string>& layers, const Scratch& scratch,
                               const std::vector<std::string>& paths) {
  const std::string tree = scratch.path() + "/tree";
  unpack_layers(layers, tree);
  // Much of an image never runs, and such a part may well lack a library.
  Finder finder(tree, paths.empty() ? Finder::Missing::kIgnore : Finder::Missing::kReport);
  for (const std::string& path : paths.empty() ? std::vector<std::string>{"/"} : paths) finder.add_named(path);
  if (finder.modules.empty()) throw std::runtime_error("found no x86-64 program or library in the image");
  // By path too, so that a file with several names has the same origin each time.
  std::ranges::sort(finder.modules, {},
                    [](const Finder::Module& module) { return std::pair(-module.size, module.path); });

  ImageModules found = {.modules = {}, .failures = finder.failures};
  std::set<abi::ModuleId> seen;
  for (const Finder::Module& module : finder.modules) {
    const std::string origin = module.path.substr(tree.size());
    try {
      const abi::ModuleId id = snapshot_at(module.path).module;
      if (seen.insert(id).second) found.modules.push_back({id, origin, module.path});
    } catch (const cache::Refusal& error) {
      complain(origin + ": " + error.what());
      ++found.failures;
    }
  }
  for (const abi::Vdso& vdso : finder.vdsos()) {
    const std::string path = scratch.path() + "/vdso" + std::to_string(found.modules.size());
    posix::write_all(posix::open_file(path, O_WRONLY | O_CREAT, 0600), vdso.image);
    found.modules.push_back({vdso.module, cache::kVdsoOrigin, path});
  }
  return found;
}

}  // namespace transom::ctl
