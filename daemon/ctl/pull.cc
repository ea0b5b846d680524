#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>

#include "daemon/cache/history.h"
#include "daemon/ctl/archive.h"
#include "daemon/ctl/artifact.h"
#include "daemon/ctl/commands.h"
#include "daemon/service/settings.h"

namespace transom::ctl {
namespace {

// Leaves in the layer the variants that the cache would gain by.
void keep_needed(Artifact::Layer& layer, const std::vector<abi::Variant>& usable, const Installer& installer) {
  const cache::Store store = installer.store_for(layer.module);
  std::erase_if(layer.variants, [&](abi::Variant variant) {
    const std::string path = store.image_path(layer.module, variant);
    return std::ranges::count(usable, variant) == 0 ||
           (installer.has(layer.module) && cache::extent_of(path) > cache::Extent::kLog);
  });
}

// skopeo fetches no blob that a layout has, and does not read it either.
void pretend_to_have(const Artifact::Layer& layer, const Layout& layout) {
  const std::string path = layout.blob_path(layer.digest);
  posix::check(
      ftruncate(posix::open_file(path, O_WRONLY | O_CREAT, 0644).get(), static_cast<off_t>(layer.size)), path);
}

void install_layer(const Artifact::Layer& layer, const Layout& layout, const Scratch& scratch,
                   Installer& installer) {
  const posix::Descriptor file = posix::open_file(layout.blob_path(layer.digest), O_RDONLY);
  TarReader tar(file, "the layer");
  Spool spool(scratch.path());
  std::vector<ArchivedModule> modules = read_archive(tar, spool);
  if (modules.size() != 1 || modules[0].id != layer.module)
    throw std::runtime_error("the layer holds another module");
  std::erase_if(modules[0].images, [&](const auto& entry) {
    return !entry.second.is_of_this_build || std::ranges::count(layer.variants, entry.second.variant) == 0;
  });
  if (modules[0].images.size() != layer.variants.size())
    throw std::runtime_error("the layer lacks an image of this build");
  modules[0].install(spool, installer);
}

// Gives the artifact by its digest, so that nothing can take its place while it is fetched.
Reference find_artifact(const Skopeo& skopeo, const std::string& repository,
                        const std::vector<std::string>& pins, Artifact& artifact) {
  const Reference tagged = {repository, ":" + artifact.tag()};
  const Manifest manifest = skopeo.manifest(tagged);
  if (!pins.empty() && std::ranges::count(pins, manifest.digest) == 0)
    throw std::runtime_error("the artifact is " + manifest.digest + ", which --artifact does not name");
  artifact.read_layers(manifest.content);
  return tagged.at(manifest.digest);
}

}  // namespace

int pull(const RegistryOptions& options) {
  const service::Settings settings = service::load_settings(options.settings);
  const Reference image = Reference::parse(options.image);
  const std::string repository = options.repository.value_or(image.repository);
  if (!settings.trusts(repository)) {
    throw std::runtime_error("pulled code is trusted code, and no `registry` line in " + options.settings +
                             " covers " + repository);
  }
  for (const std::string& pin : options.pins) hex_of(pin);
  const abi::FeatureLevel level = chosen_level(options.level);
  std::vector<abi::Ordering> orderings = {abi::Ordering::kSolo, host_ordering()};
  if (options.level) orderings = {abi::Ordering::kSolo, abi::Ordering::kOrdered, abi::Ordering::kHardwareTso};
  const std::vector<abi::Variant> usable = variants_for(level, orderings, options.level.has_value());

  const Scratch scratch;
  const Skopeo skopeo(scratch, options.insecure);
  const Layout layout(scratch.path() + "/artifact");
  Installer installer(service::Place::from_environment(), image.repository);
  std::vector<Artifact::Layer> needed;
  size_t present = 0;
  try {
    Artifact artifact = {skopeo.x86_image(image).version.substr(1), solo_level(level)};
    const Reference source = find_artifact(skopeo, repository, options.pins, artifact);
    for (Artifact::Layer& layer : artifact.layers) {
      keep_needed(layer, usable, installer);
      layer.variants.empty() ? pretend_to_have(layer, layout) : needed.push_back(layer);
    }
    present = artifact.layers.size() - needed.size();
    if (!needed.empty()) skopeo.copy(source.for_skopeo(), layout.for_skopeo());
  } catch (const std::exception& error) {
    throw std::runtime_error(std::string(error.what()) +
                             "; the image's code will be translated here, as it runs");
  }

  installer.take_ownership("pull into", &scratch);
  const std::vector<std::string> errors = errors_of(needed.size(), settings.worker_count(), [&](size_t index) {
    install_layer(needed[index], layout, scratch, installer);
  });
  size_t installed = 0;
  size_t evicted = 0;
  uint64_t bytes = 0;
  for (auto error = errors.begin(); const Artifact::Layer& layer : needed) {
    bytes += layer.size;
    if (const std::string& cause = *error++; !cause.empty()) {
      complain("layer " + layer.digest + ": " + cause);
    } else if (installer.has(layer.module)) {
      ++installed;
    } else {
      evicted += layer.variants.size();
    }
  }
  if (evicted != 0) complain(describe_eviction(evicted));
  fmt::print("Pulled {} modules, in {}; {} were here already.\n", installed, describe_size(bytes), present);
  return installed == needed.size() ? 0 : 1;
}

}  // namespace transom::ctl
