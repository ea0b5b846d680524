#include "daemon/ctl/installer.h"

#include "daemon/cache/digest.h"
#include "daemon/cache/inventory.h"
#include "daemon/ctl/replace_file.h"
#include "daemon/modules/module_file.h"
#include "daemon/service/client.h"

namespace transom::ctl {
namespace {

void put(const std::string& path, std::span<const uint8_t> bytes) {
  replace_file(path, 0644, [&](const posix::Descriptor& file) { posix::write_all(file, bytes); });
}

}  // namespace

Translation translate_module(const modules::ModuleFile& file, const abi::ModuleId& module, abi::Variant variant,
                             const cache::Recipe& recipe) {
  abi::ImageHeader header = cache::empty_image(module, variant, file.layout());
  std::vector<uint8_t> image = cache::make_record(
      header, file.layout().image_address(), recipe,
      cache::translate_record(file.guest_code(), abi::ImageView(&header), header.size, recipe));
  if (image.size() > header.room - header.size) throw cache::ImageTooLarge(header.room);
  cache::commit_record(header, image);
  header.published_size = header.size;
  const auto start = posix::bytes_of(header);
  image.insert(image.begin(), start.begin(), start.end());
  return {variant, std::move(image)};
}

Installer::Installer(service::Place place)
    : place_(std::move(place)), cache_(cache_options(place_)), home_(cache_.public_store()) {}

Installer::Installer(service::Place place, const std::string& image_name) : Installer(std::move(place)) {
  const cache::Digest digest =
      cache::sha256({{reinterpret_cast<const uint8_t*>(image_name.data()), image_name.size()}});
  home_ = cache_.store_of(cache::container_party(elf::read<uint64_t>(digest)));
}

cache::Store Installer::store_for(const abi::ModuleId& module) const {
  if (home_ == cache_.public_store()) return home_;
  const std::optional<cache::Store> found = cache_.store_for_container(home_.party, module);
  return found && *found != cache_.public_store() ? *found : home_;
}

void Installer::take_ownership(const std::string& action, const Scratch* scratch) {
  // The service makes its cache when it first starts.
  if (auto client = place_.system ? service::Client::connect(place_) : std::nullopt)
    client->call({.op = abi::Op::kStatus});
  struct stat root = {};
  if (scratch != nullptr && geteuid() == 0 && stat(place_.root.c_str(), &root) == 0)
    posix::check(chown(scratch->path().c_str(), root.st_uid, root.st_gid), scratch->path());
  if (!become_owner(place_))
    throw std::runtime_error("only root or its owner may " + action + " " + place_.root);
  umask(022);
  posix::make_directories(place_.root, 0700);
  home_.create();
}

void Installer::install(const abi::ModuleId& module, std::span<const uint8_t> source, const std::string& origin,
                        const std::vector<Translation>& translations) {
  uint64_t bytes = cache::footprint(source.size()) + cache::kBlockSize;
  for (const Translation& translation : translations) bytes += cache::footprint(translation.image.size());

  const std::scoped_lock lock(mutex_);
  const cache::Store store = store_for(module);
  cache_.reserve(store, bytes);
  store.create();
  put(store.source_path(module), source);
  std::ignore = symlink(origin.c_str(), store.origin_path(module).c_str());
  for (const auto& [variant, image] : translations) put(store.image_path(module, variant), image);
  if (store.readers == cache::Store::Readers::kNobody) cache_.share_among_containers(store, module);
}

}  // namespace transom::ctl
