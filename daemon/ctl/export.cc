// An archive is a tar file of a store: sources/MODULE, sources/MODULE.origin and BUILD/MODULE.VARIANT. Users
// keep archives, so every later release must read this layout and these names of variants.
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "daemon/cache/inventory.h"
#include "daemon/cache/record.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/common.h"
#include "daemon/ctl/replace_file.h"
#include "daemon/ctl/tar.h"
#include "daemon/elf/elf_file.h"

namespace transom::ctl {
namespace {

template <typename Read>
posix::Buffer read_part(const cache::Holding& holding, Read read) {
  try {
    return read();
  } catch (const std::exception& error) {
    throw std::runtime_error(describe_module(holding.store, holding.module) + ": " + error.what() +
                             "; `transomctl verify` removes what is damaged");
  }
}

void add_holding(TarWriter& tar, const cache::Holding& holding) {
  const cache::Store& store = holding.store;
  const auto member = [&](const std::string& path) { return path.substr(store.directory.size() + 1); };
  const posix::Buffer source = read_part(holding, [&] { return read_source(store, holding.module); });
  tar.add_file(member(store.source_path(holding.module)), source.bytes());
  const std::string origin = store.origin_path(holding.module);
  if (const std::string target = posix::read_link(origin); !target.empty())
    tar.add_link(member(origin), target);
  const abi::Layout layout = elf::ElfFile(source.bytes()).layout();
  for (const cache::Holding::Image& image : holding.images) {
    const std::string path = store.image_path(holding.module, image.variant);
    const abi::ImageHeader empty = cache::empty_image(holding.module, image.variant, layout);
    tar.add_file(member(path), read_part(holding, [&] { return read_sound_image(path, empty); }).bytes());
  }
}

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

}  // namespace

int export_images(const std::string& archive) {
  const service::Place place = service::Place::from_environment();
  const cache::Store store = cache::Cache({place.root, place.system}).public_store();
  std::vector<cache::Holding> holdings = cache::list_holdings({store});
  std::erase_if(holdings, [&](const cache::Holding& holding) {
    return holding.images.empty() || !posix::exists(store.source_path(holding.module));
  });
  if (holdings.empty()) throw std::runtime_error(store.directory + " has no images to export");

  size_t images = 0;
  for (cache::Holding& holding : holdings) {
    images += holding.images.size();
    std::ranges::sort(holding.images, {},
                      [](const cache::Holding::Image& image) { return describe(image.variant); });
  }
  // A private cache's archive holds private code.
  write_to(archive, place.system ? 0666 : 0600, [&](const posix::Descriptor& file) {
    TarWriter tar(file, archive == "-" ? "standard output" : archive);
    for (const cache::Holding& holding : holdings) add_holding(tar, holding);
    tar.finish();
  });
  fmt::print(archive == "-" ? stderr : stdout, "Exported {} images.\n", images);
  return 0;
}

}  // namespace transom::ctl
