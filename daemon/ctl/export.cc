#include <fcntl.h>
#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "daemon/cache/client_file.h"
#include "daemon/cache/inventory.h"
#include "daemon/ctl/archive.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/common.h"
#include "daemon/ctl/replace_file.h"

namespace transom::ctl {
namespace {

void write_to(const std::string& path, mode_t mode,
              const std::function<void(const posix::Descriptor&)>& write) {
  if (path == "-") return write(posix::Descriptor(posix::check(dup(STDOUT_FILENO), "standard output")));
  struct stat old = {};
  if (stat(path.c_str(), &old) != 0) {
    if (errno != ENOENT) posix::check(-1, path);
    const mode_t mask = umask(0);
    umask(mask);
    return replace_file(path, mode & ~mask, write);
  }
  // A pipe or a device has nothing to lose, nor has a file with no name behind /dev/stdout.
  const posix::Descriptor existing = posix::open_file(path, O_WRONLY);
  if (!S_ISREG(old.st_mode) || old.st_nlink == 0) return write(existing);
  replace_file(std::filesystem::canonical(path), old.st_mode & 0777, [&](const posix::Descriptor& file) {
    std::ignore = fchown(file.get(), old.st_uid, old.st_gid);
    write(file);
  });
}

using Holdings = std::map<abi::ModuleId, cache::Holding>;

// Of a module that several stores have, the fullest.
Holdings exportable(const service::Place& place, bool with_containers) {
  if (with_containers && place.system && access((place.root + "/containers").c_str(), R_OK) != 0 &&
      errno == EACCES)
    throw std::runtime_error("only root may export what containers ran");
  std::vector<cache::Store> stores = cache::list_stores(place.root, place.system);
  std::erase_if(stores, [&](const cache::Store& store) {
    return store.readers == cache::Store::Readers::kOneUser ||
           (store.readers == cache::Store::Readers::kNobody && !with_containers);
  });
  Holdings holdings;
  for (cache::Holding& holding : cache::list_holdings(stores)) {
    if (holding.images.empty() || !posix::exists(holding.store.source_path(holding.module))) continue;
    if (cache::Holding& kept = holdings[holding.module]; holding.bytes > kept.bytes) kept = std::move(holding);
  }
  if (holdings.empty()) throw std::runtime_error(stores.front().directory + " has no images to export");
  return holdings;
}

Holdings choose(const Holdings& holdings, const std::vector<std::string>& choices) {
  Holdings chosen;
  for (std::string choice : choices) {
    while (choice.size() > 1 && choice.ends_with('/')) choice.pop_back();
    std::optional<abi::ModuleId> same_bytes;
    if (std::error_code ignored; std::filesystem::is_regular_file(choice, ignored))
      same_bytes = cache::take_snapshot(posix::open_file(choice, O_RDONLY)).module;
    bool found = false;
    for (const auto& [module, holding] : holdings) {
      const std::string origin = describe_module(holding.store, module);
      if (module != same_bytes && origin != choice &&
          fnmatch(choice.c_str(), origin.c_str(), FNM_LEADING_DIR) != 0)
        continue;
      chosen.emplace(module, holding);
      found = true;
    }
    if (!found) throw std::runtime_error("no module to export matches " + choice);
  }
  return chosen;
}

}  // namespace

int export_images(const ExportOptions& options) {
  const service::Place place = service::Place::from_environment();
  const std::string& archive = options.archive;
  Holdings holdings = exportable(place, options.containers);
  if (!options.modules.empty()) holdings = choose(holdings, options.modules);

  size_t images = 0;
  // Any other archive holds private code.
  write_to(archive, place.system && !options.containers ? 0666 : 0600, [&](const posix::Descriptor& file) {
    TarWriter tar(file, archive == "-" ? "standard output" : archive);
    for (const auto& [module, holding] : holdings) {
      std::vector<abi::Variant> variants;
      for (const cache::Holding::Image& image : holding.images) variants.push_back(image.variant);
      images += variants.size();
      add_module(tar, holding.store, module, posix::read_link(holding.store.origin_path(module)), variants);
    }
    tar.finish();
  });
  fmt::print(archive == "-" ? stderr : stdout, "Exported {} images.\n", images);
  return 0;
}

}  // namespace transom::ctl
