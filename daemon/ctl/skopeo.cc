#include "daemon/ctl/skopeo.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "daemon/cache/digest.h"
#include "daemon/cache/store.h"
#include "daemon/ctl/tar.h"
#include "daemon/posix/files.h"
#include "daemon/service/client.h"

namespace transom::ctl {
namespace {

constexpr std::string_view kAlgorithm = "sha256:";
constexpr std::string_view kRegistryTransport = "docker://";
// So that a registry that falls silent holds nothing up for ever.
constexpr const char* kLookUpTimeout = "1m";
constexpr const char* kTransferTimeout = "1h";

bool names_a_transport(const std::string& name) {
  return std::ranges::any_of(std::array{"docker://", "oci:", "oci-archive:", "docker-archive:",
                                        "docker-daemon:", "containers-storage:", "dir:"},
                             [&](const char* transport) { return name.starts_with(transport); });
}

std::string transport_of_archive(const std::string& path) {
  const posix::Descriptor file = posix::open_file(path, O_RDONLY);
  TarReader tar(file, path, TarReader::End::kOptional);
  bool is_oci = false;
  while (const auto member = tar.next()) {
    // Docker's newer archives are both, and as its own kind they may be of any media type.
    if (member->path == "manifest.json" || member->path == "./manifest.json") return "docker-archive:";
    is_oci |= posix::last_component(member->path) == "oci-layout";
  }
  if (!is_oci) throw std::runtime_error(path + " is not an archive of an image; unpack it, and give --root");
  return "oci-archive:";
}

}  // namespace

std::string digest_of(std::span<const uint8_t> bytes) {
  return std::string(kAlgorithm) + cache::name_of(cache::sha256({bytes}));
}

std::string hex_of(const std::string& digest) {
  const auto id =
      digest.starts_with(kAlgorithm) ? cache::module_in(digest.substr(kAlgorithm.size())) : std::nullopt;
  if (!id || cache::name_of(*id) != digest.substr(kAlgorithm.size()))
    throw std::runtime_error("'" + digest + "' is not sha256: and 64 hexadecimal digits");
  return cache::name_of(*id);
}

Reference Reference::parse(std::string text) {
  if (text.starts_with(kRegistryTransport)) {
    text.erase(0, kRegistryTransport.size());
  } else if (names_a_transport(text)) {
    throw std::runtime_error(text + " is not in a registry");
  }
  const size_t digest = std::min(text.find('@'), text.size());
  const std::string name = text.substr(0, digest);
  const size_t tag = std::min(name.find(':', name.rfind('/') + 1), name.size());
  const Reference reference = {name.substr(0, tag), tag < name.size() ? name.substr(tag) : ":latest"};
  if (digest == text.size()) return reference;
  return reference.at(std::string(kAlgorithm) + hex_of(text.substr(digest + 1)));
}

std::string locate_image(const std::string& name) {
  if (names_a_transport(name) && !name.starts_with(kRegistryTransport)) return name;
  struct stat status = {};
  if (stat(name.c_str(), &status) != 0) {
    if (name.starts_with('/') || name.starts_with('.')) posix::check(-1, name);
    return Reference::parse(name).for_skopeo();
  }
  if (!S_ISDIR(status.st_mode)) return transport_of_archive(name) + name;
  if (posix::exists(name + "/oci-layout")) return "oci:" + name;
  throw std::runtime_error(name + " is not an OCI layout; for an unpacked image, give --root");
}

Manifest Skopeo::manifest(const Reference& reference) const {
  std::vector<std::string> arguments = {"inspect", "--raw", reference.for_skopeo()};
  if (insecure_) arguments.emplace_back("--tls-verify=false");
  const std::string text = run(arguments, kLookUpTimeout, "find " + reference.text());
  const std::string digest = digest_of({reinterpret_cast<const uint8_t*>(text.data()), text.size()});
  if (reference.version.starts_with('@') && reference.version != "@" + digest)
    throw std::runtime_error("the registry's manifest for " + reference.text() + " has another digest");
  nlohmann::json content = nlohmann::json::parse(text, nullptr, false);
  if (!content.is_object()) throw std::runtime_error("the manifest of " + reference.text() + " is damaged");
  return {digest, std::move(content)};
}

Reference Skopeo::x86_image(const Reference& reference) const {
  const Manifest found = manifest(reference);
  if (!found.content.contains("manifests")) return reference.at(found.digest);
  for (const char* architecture : {"amd64", "386"}) {
    for (const nlohmann::json& entry : found.content.at("manifests")) {
      const nlohmann::json platform = entry.value("platform", nlohmann::json::object());
      if (platform.value("os", "") == "linux" && platform.value("architecture", "") == architecture)
        return reference.at(std::string(kAlgorithm) + hex_of(entry.at("digest")));
    }
  }
  throw std::runtime_error(reference.text() + " has no image for linux/amd64 or linux/386");
}

std::vector<std::string> Skopeo::fetch_layers(const std::string& image) const {
  const std::string folder = scratch_.path() + "/layers";
  const bool in_registry = image.starts_with(kRegistryTransport);
  run(copy_command(in_registry ? x86_image(Reference::parse(image)).for_skopeo() : image, "dir:" + folder),
      kTransferTimeout, "fetch " + image);
  const auto manifest = nlohmann::json::parse(posix::read_file(folder + "/manifest.json").bytes());
  if (!manifest.contains("layers")) throw std::runtime_error(image + " has a manifest of an obsolete kind");
  std::vector<std::string> files;
  for (const nlohmann::json& layer : manifest.at("layers"))
    files.push_back(folder + "/" + hex_of(layer.at("digest")));
  return files;
}

void Skopeo::copy(const std::string& from, const std::string& to) const {
  std::vector<std::string> arguments = copy_command(from, to);
  arguments.emplace_back("--preserve-digests");
  run(arguments, kTransferTimeout, from.starts_with(kRegistryTransport) ? "fetch " + from : "write " + to);
}

std::vector<std::string> Skopeo::copy_command(const std::string& from, const std::string& to) const {
  std::vector<std::string> arguments = {"copy", "--quiet", "--remove-signatures", from, to};
  if (insecure_) arguments.insert(arguments.end(), {"--src-tls-verify=false", "--dest-tls-verify=false"});
  return arguments;
}

std::string Skopeo::run(std::vector<std::string> arguments, const char* timeout,
                        const std::string& purpose) const {
  arguments.insert(arguments.begin(), {"skopeo", "--override-os=linux", "--override-arch=amd64",
                                       "--command-timeout", timeout, "--tmpdir", scratch_.path()});
  const posix::Descriptor output(posix::check(memfd_create("skopeo", MFD_CLOEXEC), "memfd_create"));
  if (service::run_program(arguments, output.get(), STDOUT_FILENO) != 0)
    throw std::runtime_error("cannot " + purpose);
  const posix::Buffer text = posix::read_start(output, posix::status_of(output).st_size);
  return {text.bytes().begin(), text.bytes().end()};
}

}  // namespace transom::ctl
