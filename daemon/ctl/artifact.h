// An image's translations in a registry, as an OCI artifact:
//
//   tag       sha256-IMAGE.transom-BUILD-LEVEL     IMAGE is the digest of the linux/amd64 manifest
//   manifest  an OCI image manifest, whose annotations repeat those three
//   layer     one module's archive (archive.h), compressed with Zstandard; its annotation names the images in
//   it
//
// A module gives the same layer in every image that has it, so a repository stores it once.
#pragma once

#include "daemon/ctl/skopeo.h"
#include "loader/abi/cache_layout.h"

namespace transom::ctl {

struct Artifact {
  struct Layer {
    std::string digest;
    uint64_t size;
    abi::ModuleId module;
    std::vector<abi::Variant> variants;
  };

  std::string image_digest;
  abi::FeatureLevel level;  // that of solo code
  std::vector<Layer> layers = {};

  [[nodiscard]] std::string tag() const;
  // Throws unless the manifest is of this image, build and level.
  void read_layers(const nlohmann::json& manifest);
};

// An OCI layout on disk, which skopeo copies to and from.
class Layout {
 public:
  explicit Layout(std::string folder);

  [[nodiscard]] std::string for_skopeo() const { return "oci:" + folder_; }
  [[nodiscard]] std::string blob_path(const std::string& digest) const;
  // Makes it the layout's one manifest, and gives its digest. The layers must be there.
  std::string write(const Artifact& artifact) const;

 private:
  nlohmann::json add_blob(const std::string& media_type, const nlohmann::json& content) const;

  std::string folder_;
};

}  // namespace transom::ctl
