#include <fcntl.h>
#include <fmt/core.h>

#include <filesystem>

#include "daemon/cache/history.h"
#include "daemon/ctl/archive.h"
#include "daemon/ctl/artifact.h"
#include "daemon/ctl/commands.h"
#include "daemon/ctl/container_image.h"
#include "daemon/service/settings.h"

namespace transom::ctl {
namespace {

// The module's compiled images that a machine of this level may need.
std::vector<abi::Variant> variants_held(const cache::Store& store, const abi::ModuleId& module,
                                        abi::FeatureLevel level) {
  std::vector<abi::Variant> variants =
      variants_for(level, {abi::Ordering::kSolo, abi::Ordering::kOrdered, abi::Ordering::kHardwareTso}, true);
  std::erase_if(variants, [&](abi::Variant variant) {
    return cache::extent_of(store.image_path(module, variant)) <= cache::Extent::kLog;
  });
  return variants;
}

void write_layer(Artifact::Layer& layer, const cache::Store& store, const std::string& origin,
                 const Scratch& scratch, const Layout& layout) {
  const std::string path = scratch.path() + "/" + cache::name_of(layer.module) + ".tar.zst";
  const posix::Descriptor file = posix::open_file(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
  TarWriter tar(file, path);
  add_module(tar, store, layer.module, origin, layer.variants);
  tar.finish();
  const posix::Buffer bytes = posix::read_file(path);
  layer.digest = digest_of(bytes.bytes());
  layer.size = bytes.bytes().size();
  std::filesystem::rename(path, layout.blob_path(layer.digest));
}

}  // namespace

int push(const RegistryOptions& options) {
  const Scratch scratch;
  const Skopeo skopeo(scratch, options.insecure);
  const Reference image = skopeo.x86_image(Reference::parse(options.image));
  const std::vector<ImageModule> modules =
      modules_in_layers(skopeo.fetch_layers(image.for_skopeo()), scratch, {}).modules;
  const Installer cache(service::Place::from_environment(), image.repository);
  const Layout layout(scratch.path() + "/artifact");
  const unsigned workers = service::load_settings(service::kSettingsPath).worker_count();

  bool pushed = false;
  for (size_t number = 0; number < kLevelNames.size(); ++number) {
    Artifact artifact = {image.version.substr(1), static_cast<abi::FeatureLevel>(number)};
    if (solo_level(options.level.value_or(artifact.level)) != artifact.level) continue;
    std::vector<std::string> origins;
    for (const ImageModule& module : modules) {
      std::vector<abi::Variant> variants = variants_held(cache.store_for(module.id), module.id, artifact.level);
      if (variants.empty()) continue;
      artifact.layers.push_back({{}, 0, module.id, std::move(variants)});
      origins.push_back(module.origin);
    }
    const size_t covered = origins.size() - std::ranges::count(origins, cache::kVdsoOrigin);
    if (covered == 0) continue;
    for (const std::string& error : errors_of(origins.size(), workers, [&](size_t index) {
           Artifact::Layer& layer = artifact.layers[index];
           write_layer(layer, cache.store_for(layer.module), origins[index], scratch, layout);
         })) {
      if (!error.empty()) throw std::runtime_error(error);
    }
    const Reference target = {options.repository.value_or(image.repository), ":" + artifact.tag()};
    const std::string digest = layout.write(artifact);
    skopeo.copy(layout.for_skopeo(), target.for_skopeo());
    uint64_t bytes = 0;
    for (const Artifact::Layer& layer : artifact.layers) bytes += layer.size;
    fmt::print("Pushed {} of {} modules for {}, {} in all.\n  image     {}\n  artifact  {}\n", covered,
               count_files(modules), name_of(artifact.level), describe_size(bytes), image.text(), digest);
    pushed = true;
  }
  if (!pushed)
    throw std::runtime_error("the cache has no translations of this image; run `transomctl prewarm --image " +
                             options.image + "` first");
  return 0;
}

}  // namespace transom::ctl
