#include "daemon/ctl/archive.h"

#include <fcntl.h>

#include <algorithm>

#include "daemon/cache/build.h"
#include "daemon/cache/client_file.h"
#include "daemon/cache/digest.h"

namespace transom::ctl {

void add_module(TarWriter& tar, const cache::Store& store, const abi::ModuleId& module,
                const std::string& origin, std::vector<abi::Variant> variants) {
  const auto sound = [&](const auto& read) {
    try {
      return read();
    } catch (const std::exception& error) {
      throw std::runtime_error(describe_module(store, module) + ": " + error.what() +
                               "; `transomctl verify` removes what is damaged");
    }
  };
  const auto member = [&](const std::string& path) { return path.substr(store.directory.size() + 1); };
  const posix::Buffer source = sound([&] { return read_source(store, module); });
  tar.add_file(member(store.source_path(module)), source.bytes());
  if (!origin.empty()) tar.add_link(member(store.origin_path(module)), origin);
  const abi::Layout layout = modules::ModuleFile(source.bytes()).layout();
  std::ranges::sort(variants, {}, describe);
  for (const abi::Variant variant : variants) {
    const std::string path = store.image_path(module, variant);
    const abi::ImageHeader empty = cache::empty_image(module, variant, layout);
    tar.add_file(member(path), sound([&] { return read_sound_image(path, empty); }).bytes());
  }
}

Spool::Spool(const std::string& folder)
    : file_(posix::check(dup(posix::Draft(folder + "/spool").file().get()), "dup")) {}

Spool::Part Spool::add(TarReader& tar) {
  const off_t start = lseek(file_.get(), 0, SEEK_CUR);
  tar.copy_to(file_);
  return {start, static_cast<size_t>(lseek(file_.get(), 0, SEEK_CUR) - start)};
}

std::vector<uint8_t> Spool::take(Part part) const {
  std::vector<uint8_t> bytes(part.size);
  if (std::cmp_not_equal(posix::check(pread(file_.get(), bytes.data(), part.size, part.offset), "read"),
                         part.size))
    throw std::runtime_error("a temporary file is cut short");
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, part.offset,
            static_cast<off_t>(part.size));
  return bytes;
}

void ArchivedModule::install(const Spool& spool, Installer& installer) const {
  if (!source) throw std::runtime_error("the module is missing from the archive");
  const std::vector<uint8_t> copy = spool.take(*source);
  if (cache::sha256({copy}) != id) throw std::runtime_error("the module is damaged");
  const modules::ModuleFile file(copy);
  std::vector<Translation> translations;
  for (const auto& [name, image] : images) {
    translations.push_back({image.variant, spool.take(image.bytes)});
    if (!image.is_of_this_build)
      translations.back() =
          translate_module(file, id, image.variant, {.kind = cache::RecordKind::kWholeModule});
    if (!cache::is_sound_image(translations.back().image, cache::empty_image(id, image.variant, file.layout())))
      throw std::runtime_error("an image is damaged");
  }
  installer.install(id, copy, origin, translations);
}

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
      if (!image.is_of_this_build) image = {*variant, spool.add(tar), folder == cache::build_name()};
    }
  }
  std::vector<ArchivedModule> modules;
  for (auto& [id, module] : by_id) {
    if (!module.images.empty()) modules.push_back(std::move(module));
  }
  return modules;
}

}  // namespace transom::ctl
