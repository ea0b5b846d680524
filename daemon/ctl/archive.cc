// export and import. An archive is a tar file of a store: sources/MODULE and BUILD/MODULE.VARIANT.
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <filesystem>

#include "daemon/cache/build.h"
#include "daemon/cache/digest.h"
#include "daemon/cache/inventory.h"
#include "daemon/cache/record.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/common.h"
#include "daemon/elf/elf_file.h"
#include "daemon/posix/files.h"
#include "daemon/service/client.h"

namespace transom::ctl {
namespace {

// A store of its own inside the cache, from which files move into place once they have been checked.
struct Staging {
  explicit Staging(const cache::Store& target) : store{target.directory + "/import-XXXXXX"} {
    if (mkdtemp(store.directory.data()) == nullptr) posix::check(-1, target.directory);
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging() {
    std::error_code ignored;
    std::filesystem::remove_all(store.directory, ignored);
  }

  cache::Store store;
};

// Not through a link, which could lead to any of the owner's files.
posix::Buffer read_member(const std::string& path) {
  const auto type_of = [](const std::string& name) { return std::filesystem::symlink_status(name).type(); };
  if (type_of(path) != std::filesystem::file_type::regular ||
      type_of(posix::parent_of(path)) != std::filesystem::file_type::directory) {
    throw std::runtime_error("a file is missing from the archive");
  }
  return posix::read_file(path);
}

void check_holding(const cache::Holding& holding) {
  const posix::Buffer source = read_member(holding.store.source_path(holding.module));
  if (cache::sha256({source.bytes()}) != holding.module) throw std::runtime_error("the module is damaged");
  const abi::Layout layout = elf::ElfFile(source.bytes()).layout();
  for (const cache::Holding::Image& image : holding.images) {
    const posix::Buffer bytes = read_member(holding.store.image_path(holding.module, image.variant));
    if (!cache::is_sound_image(bytes.bytes(), cache::empty_image(holding.module, image.variant, layout))) {
      throw std::runtime_error("an image is damaged");
    }
  }
}

void move_holding(const cache::Holding& holding, const cache::Store& target) {
  const auto move = [](const std::string& from, const std::string& to) {
    posix::check(chmod(from.c_str(), 0644), from);
    posix::check(rename(from.c_str(), to.c_str()), to);
  };
  const std::string origin = posix::read_link(holding.store.origin_path(holding.module));
  move(holding.store.source_path(holding.module), target.source_path(holding.module));
  std::ignore = symlink(origin.c_str(), target.origin_path(holding.module).c_str());
  for (const cache::Holding::Image& image : holding.images) {
    move(holding.store.image_path(holding.module, image.variant),
         target.image_path(holding.module, image.variant));
  }
}

}  // namespace

int export_images(const std::string& archive) {
  const service::Place place = service::Place::from_environment();
  const cache::Store store = cache::Cache({place.root, place.system}).public_store();
  std::string names;
  size_t images = 0;
  for (const cache::Holding& holding : cache::list_holdings({store})) {
    if (holding.images.empty() || !posix::exists(store.source_path(holding.module))) continue;
    std::vector<std::string> paths = holding.paths;
    std::ranges::sort(paths);
    for (const std::string& path : paths) {
      if (!path.starts_with(store.memo()) && !path.ends_with(".attempts"))
        names += path.substr(store.directory.size() + 1) + "\n";
    }
    images += holding.images.size();
  }
  if (images == 0) throw std::runtime_error(store.directory + " has no images to export");

  const posix::Descriptor list(posix::check(memfd_create("names", MFD_CLOEXEC), "memfd_create"));
  posix::write_all(list, {reinterpret_cast<const uint8_t*>(names.data()), names.size()});
  lseek(list.get(), 0, SEEK_SET);
  // A private cache's archive holds private code.
  if (!place.system) umask(077);
  if (service::run_program(
          {"tar", "--create", "--auto-compress", "--force-local", "--file=" + archive, "--numeric-owner",
           "--owner=0", "--group=0", "--mtime=@0", "--directory=" + store.directory, "--files-from=-"},
          list.get(), STDIN_FILENO) != 0) {
    throw std::runtime_error("tar could not write " + archive);
  }
  fmt::print(archive == "-" ? stderr : stdout, "Exported {} images.\n", images);
  return 0;
}

int import_images(const std::string& archive) {
  const service::Place place = service::Place::from_environment();
  const posix::Descriptor file =
      archive == "-" ? posix::Descriptor(dup(STDIN_FILENO)) : posix::open_file(archive, O_RDONLY);
  // The service makes its cache when it first starts.
  if (auto client = service::Client::connect(place)) client->call({.op = abi::Op::kStatus});
  cache::Cache cache(cache_options(place));
  if (!become_owner(place)) throw std::runtime_error("only root or its owner may import into " + place.root);
  umask(022);
  posix::make_directories(place.root, 0700);
  const cache::Store target = cache.public_store();
  target.create();

  const Staging staging(target);
  std::vector<std::string> tar = {"tar",
                                  "--extract",
                                  "--file=-",
                                  "--touch",
                                  "--no-same-owner",
                                  "--no-same-permissions",
                                  "--directory=" + staging.store.directory};
  // tar recognises compression only in a file that it opens itself, and the owner may not be able to.
  for (const auto& [suffix, option] :
       {std::pair{"gz", "--gzip"}, {"xz", "--xz"}, {"zst", "--zstd"}, {"bz2", "--bzip2"}}) {
    if (archive.ends_with(suffix)) tar.emplace_back(option);
  }
  if (service::run_program(tar, file.get(), STDIN_FILENO) != 0)
    throw std::runtime_error("tar could not read " + archive);

  size_t imported = 0;
  size_t failed = 0;
  bool other_build = false;
  for (const cache::Holding& holding : cache::list_holdings({staging.store})) {
    other_build |= holding.other_build;
    if (holding.images.empty()) continue;
    try {
      check_holding(holding);
      cache.reserve(target, holding.bytes);
      move_holding(holding, target);
      imported += holding.images.size();
    } catch (const std::exception& error) {
      complain(describe_module(holding.store, holding.module) + ": " + error.what());
      ++failed;
    }
  }
  if (imported + failed == 0) {
    throw std::runtime_error(archive +
                             (other_build ? " was made by another version of Transom" : " holds no images"));
  }
  fmt::print("Imported {} images.\n", imported);
  return failed == 0 ? 0 : 1;
}

}  // namespace transom::ctl
