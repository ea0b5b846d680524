// Registries and other homes of container images, through skopeo, whose own settings cover logins,
// certificates, mirrors and signatures. Failures throw, after skopeo has printed the cause.
#pragma once

#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "daemon/ctl/scratch.h"

namespace transom::ctl {

// "sha256:HEX"
std::string digest_of(std::span<const uint8_t> bytes);
// The HEX of such a digest, which is safe as a file's name. Throws if it is not one.
std::string hex_of(const std::string& digest);

// An image in a registry.
struct Reference {
  std::string repository;
  std::string version;  // ":TAG" or "@DIGEST"

  static Reference parse(std::string text);
  [[nodiscard]] Reference at(const std::string& digest) const { return {repository, "@" + digest}; }
  [[nodiscard]] std::string text() const { return repository + version; }
  [[nodiscard]] std::string for_skopeo() const { return "docker://" + text(); }
};

// skopeo's name for an image that is given by such a name, by the path of a layout or an archive, or by a
// Reference.
std::string locate_image(const std::string& name);

struct Manifest {
  std::string digest;
  nlohmann::json content;
};

class Skopeo {
 public:
  Skopeo(const Scratch& scratch, bool insecure) : scratch_(scratch), insecure_(insecure) {}

  [[nodiscard]] Manifest manifest(const Reference& reference) const;
  // By the digest of its own manifest: of an index, the entry for linux/amd64, or else linux/386.
  [[nodiscard]] Reference x86_image(const Reference& reference) const;
  // Gives the files of the image's layers, the lowest first.
  [[nodiscard]] std::vector<std::string> fetch_layers(const std::string& image) const;
  // Byte for byte. A blob that the destination has is not sent.
  void copy(const std::string& from, const std::string& to) const;

 private:
  std::string run(std::vector<std::string> arguments, const char* timeout, const std::string& purpose) const;
  [[nodiscard]] std::vector<std::string> copy_command(const std::string& from, const std::string& to) const;

  const Scratch& scratch_;
  bool insecure_;
};

}  // namespace transom::ctl
