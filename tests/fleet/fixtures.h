// Container images, and a registry on loopback.
#pragma once

#include <doctest/doctest.h>

#include <nlohmann/json.hpp>
#include <set>

#include "tests/service/daemon_fixture.h"

namespace transom::test {

using Json = nlohmann::json;
using Names = std::set<std::string>;

inline doctest::String text(const std::string& output) { return output.c_str(); }
inline std::string guest_bytes(const std::string& name) { return read_file(guest_path(name)); }
// A module that runs as tiny1 does, with bytes of its own.
inline std::string module_marked(const std::string& mark) { return guest_bytes("tiny1") + mark; }
inline std::string padded_guest() { return runfile("tests/fleet/padded"); }
// How far into padded_guest() its function that never runs starts.
inline constexpr uint64_t kUnusedFunction = 16;

// The paths from which a cache's modules came, but for the vDSO.
Names origins_in(const std::string& store);
// Its standard output. It must succeed.
std::string output_of(const Outcome& outcome);
Outcome skopeo(std::vector<std::string> arguments);

struct Member {
  enum class Kind : uint8_t { kFile, kFolder, kLink, kHardLink };

  std::string path;
  std::string content = {};  // or a link's target
  Kind kind = Kind::kFile;
};
using Layer = std::vector<Member>;

std::string tar_of(const Layer& members);

// An OCI layout.
class ImageLayout {
 public:
  ImageLayout();
  // With one image for linux/amd64.
  explicit ImageLayout(const std::vector<Layer>& layers) : ImageLayout() {
    set_top(add_image(layers, "amd64"));
  }

  // These give a descriptor.
  Json add_blob(const std::string& media_type, const std::string& bytes) const;
  Json add_image(const std::vector<Layer>& layers, const std::string& architecture) const;
  void set_top(const Json& descriptor) const;

  [[nodiscard]] const std::string& path() const { return folder_.path(); }

 private:
  ScratchFolder folder_;
};

class Registry {
 public:
  Registry();

  // Gives the image's reference.
  std::string add(const ImageLayout& layout, const std::string& name) const;
  [[nodiscard]] std::string blob_path(const std::string& digest) const;
  [[nodiscard]] size_t count_blobs() const;
  void kill() { process_.reset(); }

  std::string host;

 private:
  ScratchFolder folder_;
  std::optional<Process> process_;
};

}  // namespace transom::test
