#include "tests/fleet/fixtures.h"

#include <archive.h>
#include <archive_entry.h>

#include <filesystem>
#include <regex>
#include <thread>

#include "daemon/cache/digest.h"
#include "daemon/cache/inventory.h"

namespace transom::test {
namespace {

std::string digest_of(const std::string& bytes) {
  return "sha256:" +
         cache::name_of(cache::sha256({{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()}}));
}

}  // namespace

Names origins_in(const std::string& store) {
  Names origins;
  for (const cache::Holding& holding : cache::list_holdings({{store}})) {
    if (!holding.images.empty()) origins.insert(posix::read_link(holding.store.origin_path(holding.module)));
  }
  origins.erase(cache::kVdsoOrigin);
  return origins;
}

std::string output_of(const Outcome& outcome) {
  REQUIRE_MESSAGE(outcome.status == 0, outcome.err);
  return outcome.out;
}

Outcome skopeo(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "/usr/bin/skopeo");
  return run_natively({arguments});
}

std::string tar_of(const Layer& members) {
  size_t size = 1 << 16;
  for (const Member& member : members) size += member.content.size() + 4096;
  std::string bytes(size, '\0');
  archive* tar = archive_write_new();
  archive_write_set_format_pax_restricted(tar);
  archive_write_open_memory(tar, bytes.data(), bytes.size(), &size);
  for (const auto& [path, content, kind] : members) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, path.c_str());
    // Nobody but root could use such files, if they were unpacked with their modes.
    archive_entry_set_mode(entry, kind == Member::Kind::kFolder ? AE_IFDIR
                                  : kind == Member::Kind::kLink ? AE_IFLNK
                                                                : AE_IFREG);
    if (kind == Member::Kind::kLink) archive_entry_set_symlink(entry, content.c_str());
    if (kind == Member::Kind::kHardLink) archive_entry_set_hardlink(entry, content.c_str());
    if (kind == Member::Kind::kFile) archive_entry_set_size(entry, static_cast<int64_t>(content.size()));
    archive_write_header(tar, entry);
    if (kind == Member::Kind::kFile) archive_write_data(tar, content.data(), content.size());
    archive_entry_free(entry);
  }
  archive_write_free(tar);
  bytes.resize(size);
  return bytes;
}

ImageLayout::ImageLayout() {
  posix::make_directories(folder_ / "blobs/sha256", 0755);
  write_file(folder_ / "oci-layout", R"({"imageLayoutVersion": "1.0.0"})");
}

Json ImageLayout::add_blob(const std::string& media_type, const std::string& bytes) const {
  const std::string digest = digest_of(bytes);
  write_file(folder_ / ("blobs/sha256/" + digest.substr(7)), bytes);
  return {{"mediaType", media_type}, {"digest", digest}, {"size", bytes.size()}};
}

Json ImageLayout::add_image(const std::vector<Layer>& layers, const std::string& architecture) const {
  const Json platform = {{"os", "linux"}, {"architecture", architecture}};
  Json config = platform;
  Json manifest = {{"schemaVersion", 2}};
  config["rootfs"]["type"] = "layers";
  for (const Layer& layer : layers) {
    manifest["layers"].push_back(add_blob("application/vnd.oci.image.layer.v1.tar", tar_of(layer)));
    config["rootfs"]["diff_ids"].push_back(manifest["layers"].back()["digest"]);
  }
  manifest["config"] = add_blob("application/vnd.oci.image.config.v1+json", config.dump());
  Json descriptor = add_blob("application/vnd.oci.image.manifest.v1+json", manifest.dump());
  descriptor["platform"] = platform;
  return descriptor;
}

void ImageLayout::set_top(const Json& descriptor) const {
  write_file(folder_ / "index.json",
             Json{{"schemaVersion", 2}, {"manifests", Json::array({descriptor})}}.dump());
}

Registry::Registry() {
  write_file(folder_ / "log", "");
  write_file(folder_ / "config.yml",
             "version: 0.1\nhttp: {addr: '127.0.0.1:0'}\nstorage: {filesystem: {rootdirectory: " +
                 folder_.path() + "}}\n");
  process_.emplace(Command{.arguments = {"/bin/sh", "-c", R"(exec "$0" serve config.yml >log 2>&1)",
                                         runfile("external/servers/docker-registry")},
                           .directory = folder_.path()});
  const std::regex announcement("listening on ([0-9.:]+)\"");
  for (int tries = 0; host.empty(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const std::string log = read_file(folder_ / "log");
    if (tries == 3000) throw std::runtime_error("the registry has not started: " + log);
    if (std::smatch match; std::regex_search(log, match, announcement)) host = match[1];
  }
}

std::string Registry::add(const ImageLayout& layout, const std::string& name) const {
  const std::string reference = host + "/" + name;
  output_of(
      skopeo({"copy", "--all", "--dest-tls-verify=false", "oci:" + layout.path(), "docker://" + reference}));
  return reference;
}

std::string Registry::blob_path(const std::string& digest) const {
  return folder_ /
         ("docker/registry/v2/blobs/sha256/" + digest.substr(7, 2) + "/" + digest.substr(7) + "/data");
}

size_t Registry::count_blobs() const {
  return std::ranges::count_if(
      std::filesystem::recursive_directory_iterator(folder_ / "docker/registry/v2/blobs"),
      [](const auto& entry) { return entry.is_regular_file(); });
}

}  // namespace transom::test
