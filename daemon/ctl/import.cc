// export.cc describes the archive. No member is unpacked under a name that the archive gives.
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "daemon/cache/build.h"
#include "daemon/cache/client_file.h"
#include "daemon/cache/digest.h"
#include "daemon/cache/inventory.h"
#include "daemon/cache/record.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/common.h"
#include "daemon/ctl/replace_file.h"
#include "daemon/ctl/tar.h"
#include "daemon/elf/guest_code.h"
#include "daemon/service/client.h"
#include "daemon/service/settings.h"

namespace transom::ctl {
namespace {

// Holds members until the whole archive has been read. It has no name, so it ends with the process.
class Spool {
 public:
  struct Part {
    off_t offset;
    size_t size;
  };

  explicit Spool(const cache::Store& store)
      : file_(posix::check(dup(posix::Draft(store.sources() + "/spool").file().get()), "dup")) {}

  Part add(TarReader& tar) {
    const off_t start = lseek(file_.get(), 0, SEEK_CUR);
    tar.copy_to(file_);
    return {start, static_cast<size_t>(lseek(file_.get(), 0, SEEK_CUR) - start)};
  }

  // Gives the part's room on the disk back.
  [[nodiscard]] std::vector<uint8_t> take(Part part) const {
    std::vector<uint8_t> bytes(part.size);
    if (std::cmp_not_equal(posix::check(pread(file_.get(), bytes.data(), part.size, part.offset), "read"),
                           part.size))
      throw std::runtime_error("a temporary file is cut short");
    fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, part.offset,
              static_cast<off_t>(part.size));
    return bytes;
  }

 private:
  posix::Descriptor file_;
};

struct ArchivedModule {
  struct Image {
    abi::Variant variant;
    std::optional<Spool::Part> bytes;  // none if it is another version's
  };

  abi::ModuleId id = {};
  std::optional<Spool::Part> source;
  std::string origin;
  std::map<std::string, Image> images;  // by name
};

std::vector<ArchivedModule> read_archive(TarReader& tar, Spool& spool) {
  std::map<abi::ModuleId, ArchivedModule> by_id;
  while (const std::optional<TarReader::Member> member = tar.next()) {
    const std::string name(posix::last_component(member->path));
    const std::string folder(posix::last_component(posix::parent_of(member->path)));
    const std::optional<abi::ModuleId> id = cache::module_in(name);
    if (!id) continue;
    if (member->size > cache::kMaxModuleSize) throw std::runtime_error(member->path + " is larger than 1 GiB");
    ArchivedModule& module = by_id[*id];
    module.id = *id;
    if (folder == "sources") {
      if (name == cache::name_of(*id) && member->is_file) module.source = spool.add(tar);
      if (name == cache::name_of(*id) + ".origin") module.origin = member->link_target;
    } else if (const auto variant = cache::variant_in(name); variant && member->is_file) {
      ArchivedModule::Image& image = module.images[name];
      image.variant = *variant;
      if (folder == cache::build_name()) image.bytes = spool.add(tar);
    }
  }
  std::vector<ArchivedModule> modules;
  for (auto& [id, module] : by_id) {
    if (!module.images.empty()) modules.push_back(std::move(module));
  }
  return modules;
}

std::vector<uint8_t> translate_whole(const elf::ElfFile& file, abi::ImageHeader header) {
  const cache::Recipe recipe = {.kind = cache::RecordKind::kWholeModule};
  std::vector<uint8_t> image = cache::make_record(
      header, file.layout().image_address(), recipe,
      cache::translate_record(elf::guest_code(file), abi::ImageView(&header), header.size, recipe));
  if (image.size() > header.room - header.size) throw cache::ImageTooLarge(header.room);
  cache::commit_record(header, image);
  header.published_size = header.size;
  const auto start = posix::bytes_of(header);
  image.insert(image.begin(), start.begin(), start.end());
  return image;
}

// Safe to call from many threads.
class Importer {
 public:
  Importer(cache::Cache& cache, const Spool& spool)
      : cache_(cache), store_(cache.public_store()), spool_(spool) {}

  // All of the module's images, or none.
  void add(const ArchivedModule& module) {
    if (!module.source) throw std::runtime_error("the module is missing from the archive");
    const std::vector<uint8_t> source = spool_.take(*module.source);
    if (cache::sha256({source}) != module.id) throw std::runtime_error("the module is damaged");
    const elf::ElfFile file(source);
    std::vector<std::pair<abi::Variant, std::vector<uint8_t>>> images;
    uint64_t bytes = cache::footprint(source.size()) + cache::kBlockSize;
    for (const auto& [name, image] : module.images) {
      const abi::ImageHeader empty = cache::empty_image(module.id, image.variant, file.layout());
      images.emplace_back(image.variant,
                          image.bytes ? spool_.take(*image.bytes) : translate_whole(file, empty));
      if (!cache::is_sound_image(images.back().second, empty)) throw std::runtime_error("an image is damaged");
      bytes += cache::footprint(images.back().second.size());
    }

    const std::scoped_lock lock(mutex_);
    cache_.reserve(store_, bytes);
    put(store_.source_path(module.id), source);
    std::ignore = symlink(module.origin.c_str(), store_.origin_path(module.id).c_str());
    for (const auto& [variant, image] : images) put(store_.image_path(module.id, variant), image);
  }

 private:
  static void put(const std::string& path, std::span<const uint8_t> bytes) {
    replace_file(path, 0644, [&](const posix::Descriptor& file) { posix::write_all(file, bytes); });
  }

  cache::Cache& cache_;
  const cache::Store store_;
  const Spool& spool_;
  std::mutex mutex_;  // for writing
};

}  // namespace

int import_images(const std::string& archive) {
  const service::Place place = service::Place::from_environment();
  const posix::Descriptor file =
      archive == "-" ? posix::Descriptor(dup(STDIN_FILENO)) : posix::open_file(archive, O_RDONLY);
  const std::string name = archive == "-" ? "standard input" : archive;
  // The service makes its cache when it first starts.
  if (auto client = place.system ? service::Client::connect(place) : std::nullopt)
    client->call({.op = abi::Op::kStatus});
  cache::Cache cache(cache_options(place));
  const unsigned workers = service::load_settings(service::kSettingsPath).worker_count();
  if (!become_owner(place)) throw std::runtime_error("only root or its owner may import into " + place.root);
  umask(022);
  posix::make_directories(place.root, 0700);
  const cache::Store store = cache.public_store();
  store.create();

  Spool spool(store);
  TarReader tar(file, name);
  const std::vector<ArchivedModule> modules = read_archive(tar, spool);
  if (modules.empty()) throw std::runtime_error(name + " holds no images");

  Importer importer(cache, spool);
  std::vector<std::string> errors(modules.size());
  parallel_for(modules.size(), workers, [&](size_t index) {
    try {
      importer.add(modules[index]);
    } catch (const std::exception& error) {
      errors[index] = error.what();
    }
  });

  size_t imported = 0;
  size_t translated = 0;
  size_t evicted = 0;
  bool failed = false;
  for (auto error = errors.begin(); const ArchivedModule& module : modules) {
    if (const std::string& cause = *error++; !cause.empty()) {
      complain((module.origin.empty() ? cache::name_of(module.id) : module.origin) + ": " + cause);
      failed = true;
    } else if (!posix::exists(store.source_path(module.id))) {
      evicted += module.images.size();
    } else {
      imported += module.images.size();
      translated += std::ranges::count_if(module.images, [](const auto& image) { return !image.second.bytes; });
    }
  }
  if (evicted != 0) complain(describe_eviction(evicted));
  fmt::print("Imported {} images.\n", imported);
  if (translated != 0) fmt::print("{} were another version's, and have been translated again.\n", translated);
  return failed || evicted != 0 ? 1 : 0;
}

}  // namespace transom::ctl
