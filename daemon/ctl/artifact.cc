#include "daemon/ctl/artifact.h"

#include <fcntl.h>

#include <sstream>

#include "daemon/cache/build.h"
#include "daemon/ctl/common.h"

namespace transom::ctl {
namespace {

using Json = nlohmann::json;

constexpr const char* kManifestType = "application/vnd.oci.image.manifest.v1+json";
constexpr const char* kConfigType = "application/vnd.transom.translations.v1+json";
constexpr const char* kLayerType = "application/vnd.transom.module.v1.tar+zstd";
constexpr const char* kImagesKey = "transom.images";

Json identity_of(const Artifact& artifact) {
  return {{"transom.image", artifact.image_digest},
          {"transom.build", cache::build_name()},
          {"transom.level", name_of(artifact.level)}};
}

std::span<const uint8_t> bytes_in(const std::string& text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

void write_text(const std::string& path, const std::string& text) {
  posix::write_all(posix::open_file(path, O_WRONLY | O_CREAT | O_TRUNC, 0644), bytes_in(text));
}

Artifact::Layer read_layer(const Json& entry) {
  Artifact::Layer layer = {entry.at("digest"), entry.at("size"), {}, {}};
  std::istringstream names(entry.at("annotations").at(kImagesKey).get<std::string>());
  for (std::string name; names >> name;) {
    const std::optional<abi::Variant> variant = cache::variant_in(name);
    if (!variant) throw std::runtime_error("the artifact names an unknown image, " + name);
    layer.module = *cache::module_in(name);
    layer.variants.push_back(*variant);
  }
  return layer;
}

}  // namespace

std::string Artifact::tag() const {
  return "sha256-" + hex_of(image_digest) + ".transom-" + cache::build_name() + "-" + name_of(level);
}

void Artifact::read_layers(const Json& manifest) {
  try {
    if (manifest.at("config").at("mediaType") != kConfigType)
      throw std::runtime_error("the artifact is not Transom's");
    const Json identity = identity_of(*this);
    for (const auto& [key, value] : identity.items()) {
      if (const Json& found = manifest.at("annotations").at(key); found != value)
        throw std::runtime_error("the artifact's " + key + " is " + found.dump() + ", not " + value.dump());
    }
    for (const Json& entry : manifest.at("layers")) layers.push_back(read_layer(entry));
  } catch (const Json::exception& error) {
    throw std::runtime_error(std::string("the artifact's manifest is damaged: ") + error.what());
  }
}

Layout::Layout(std::string folder) : folder_(std::move(folder)) {
  posix::make_directories(folder_ + "/blobs/sha256", 0755);
}

std::string Layout::blob_path(const std::string& digest) const {
  return folder_ + "/blobs/sha256/" + hex_of(digest);
}

std::string Layout::write(const Artifact& artifact) const {
  Json layers = Json::array();
  for (const Artifact::Layer& layer : artifact.layers) {
    std::string names;
    for (const abi::Variant variant : layer.variants)
      names += (names.empty() ? "" : " ") + cache::name_of(layer.module, variant);
    layers.push_back({{"mediaType", kLayerType},
                      {"digest", layer.digest},
                      {"size", layer.size},
                      {"annotations", {{kImagesKey, names}}}});
  }
  const Json manifest = add_blob(kManifestType, {{"schemaVersion", 2},
                                                 {"mediaType", kManifestType},
                                                 {"config", add_blob(kConfigType, Json::object())},
                                                 {"layers", layers},
                                                 {"annotations", identity_of(artifact)}});
  write_text(folder_ + "/oci-layout", R"({"imageLayoutVersion": "1.0.0"})");
  write_text(folder_ + "/index.json",
             Json{{"schemaVersion", 2}, {"manifests", Json::array({manifest})}}.dump());
  return manifest.at("digest");
}

// Gives its descriptor.
Json Layout::add_blob(const std::string& media_type, const Json& content) const {
  const std::string text = content.dump();
  const std::string digest = digest_of(bytes_in(text));
  write_text(blob_path(digest), text);
  return {{"mediaType", media_type}, {"digest", digest}, {"size", text.size()}};
}

}  // namespace transom::ctl
