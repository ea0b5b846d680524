// push and pull.
#include <fcntl.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "daemon/cache/build.h"
#include "tests/fleet/fixtures.h"

namespace transom::test {
namespace {

using doctest::Contains;

Layer base_layer() { return {{"bin/one", guest_bytes("tiny1")}}; }

// A build server that has pushed the translations of one image.
struct Pushed {
  Pushed() : image(registry.add(ImageLayout({base_layer(), {{"bin/two", guest_bytes("tiny2")}}}), "app:1")) {
    report = prewarm_and_push(image);
    tag = "docker://" + registry.host + "/app:sha256-" + digest_after("image ").substr(7) + ".transom-" +
          cache::build_name() + "-base";
    manifest = Json::parse(output_of(skopeo({"inspect", "--raw", "--tls-verify=false", tag})));
    write_file(node.folder / "trusted", "registry = " + registry.host + "\n");
  }

  std::string prewarm_and_push(const std::string& reference) const {
    output_of(builder.control({"prewarm", "--insecure", "--level", "base", "--image", reference}));
    return output_of(builder.control({"push", "--insecure", reference}));
  }

  [[nodiscard]] std::string digest_after(const std::string& label) const {
    return report.substr(report.find("sha256:", report.find(label)), 71);
  }

  [[nodiscard]] Command pull_command(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"pull", "--insecure", "--config", node.folder / "trusted"});
    if (std::ranges::count(arguments, "--level") == 0) arguments.insert(arguments.end(), {"--level", "base"});
    Command command = node.control_command(arguments);
    command.environment.push_back("TMPDIR=" + scratch.path());
    return command;
  }
  Outcome pull(const std::vector<std::string>& arguments) const {
    return run_natively(pull_command(arguments));
  }

  // Puts an artifact with one layer in place of the real one.
  void replace_artifact(Json forged, const std::string& layer) const {
    const ImageLayout layout;
    layout.add_blob("", "{}");
    forged["layers"] = Json::array({forged["layers"][0]});
    forged["layers"][0].update(layout.add_blob(forged["layers"][0]["mediaType"], layer));
    layout.set_top(layout.add_blob(forged["mediaType"], forged.dump()));
    output_of(skopeo({"copy", "--preserve-digests", "--dest-tls-verify=false", "oci:" + layout.path(), tag}));
  }

  void check_fails(const Outcome& outcome, const char* cause) const {
    CHECK(outcome.status == 1);
    CHECK(text(outcome.err) == Contains(cause));
    CHECK(origins_in(node.place.root).empty());
    CHECK(std::filesystem::is_empty(scratch.path()));
  }

  void check_translates_locally() const {
    const OpenImage opened = node.open(guest_path("tiny1"));
    CHECK(!node.call(opened.demand(opened.entry)).failed());
    CHECK(opened.holds(opened.entry));
    CHECK(node.control({"verify"}).status == 0);
  }

  Registry registry;
  Daemon builder;
  Daemon node;
  ScratchFolder scratch;
  std::string image;
  std::string report;
  std::string tag;
  Json manifest;
};

TEST_CASE_FIXTURE(Pushed, "a node that has pulled translates nothing") {
  CHECK(report.starts_with("Pushed 2 of 2 modules for base"));
  const std::string pinned = image + "@" + digest_after("image ");
  CHECK(output_of(pull({pinned, "--artifact", digest_after("artifact ")})).starts_with("Pulled 3 modules"));
  for (const char* guest : {"tiny1", "tiny2"}) {
    const OpenImage opened = node.open(guest_path(guest));
    CHECK(opened.holds(opened.entry));
  }
  CHECK(node.counters().translations == 0);
  CHECK(node.control({"verify"}).out == "6 images match a new translation; 0 do not.\n");
  CHECK(output_of(pull({image})) == "Pulled 0 modules, in 0.0 KiB; 3 were here already.\n");
}

TEST_CASE_FIXTURE(Pushed, "what two images share is stored and fetched once") {
  const std::string next =
      registry.add(ImageLayout({base_layer(), {{"bin/three", module_marked("3")}}}), "app:2");
  const size_t blobs = registry.count_blobs();
  // Another build server would make the same layers.
  output_of(builder.control({"gc", "--size", "0"}));
  prewarm_and_push(next);
  CHECK(registry.count_blobs() == blobs + 2);  // a layer and a manifest
  output_of(pull({image}));
  for (const Json& layer : manifest["layers"]) std::filesystem::remove(registry.blob_path(layer["digest"]));
  CHECK(text(output_of(pull({next}))) == Contains("; 2 were here already."));
  CHECK(origins_in(node.place.root) == Names{"/bin/one", "/bin/two", "/bin/three"});
}

TEST_CASE_FIXTURE(Pushed,
                  "an index stands for its amd64 image, and translations may be kept in another repository") {
  const ImageLayout layout;
  const Json both = {layout.add_image({{{"arm", "text"}}}, "arm64"), layout.add_image({base_layer()}, "amd64")};
  layout.set_top(layout.add_blob("application/vnd.oci.image.index.v1+json",
                                 Json{{"schemaVersion", 2}, {"manifests", both}}.dump()));
  const std::string index = registry.add(layout, "vendor/tool");
  const std::string own = registry.host + "/own/translations";
  output_of(builder.control({"push", "--insecure", index, "--repository", own}));
  write_file(node.folder / "trusted", "registry = " + registry.host + "/own\n");
  check_fails(pull({index}), "no `registry` line");
  output_of(pull({index, "--repository", own}));
  CHECK(origins_in(node.place.root) == Names{"/bin/one"});
}

TEST_CASE_FIXTURE(Pushed, "a missing, foreign or damaged artifact leaves the cache sound") {
  check_fails(pull({image, "--level", "v8.2"}), "will be translated here");
  check_fails(pull({image, "--artifact", digest_after("image ")}), "which --artifact does not name");
  CHECK(text(node.control({"push", "--insecure", image}).err) == Contains("has no translations of this image"));

  const std::string path = registry.blob_path(manifest["layers"][0]["digest"]);
  const std::string layer = read_file(path);
  write_file(path, std::string(layer.size(), 'x'));
  check_fails(pull({image}), "cannot fetch");
  write_file(path, layer);

  for (const char* key : {"transom.image", "transom.build", "transom.level"}) {
    Json forged = manifest;
    forged["annotations"][key] = "another";
    replace_artifact(forged, layer);
    check_fails(pull({image}), key);
  }
  replace_artifact(manifest, read_file(registry.blob_path(manifest["layers"][2]["digest"])));
  check_fails(pull({image}), "holds another module");
  replace_artifact(manifest, layer.substr(0, layer.size() / 2));
  check_fails(pull({image}), "cannot read the layer");

  const std::string module =
      manifest["layers"][0]["annotations"]["transom.images"].get<std::string>().substr(0, 64);
  const std::string origin = posix::read_link(builder.place.root + "/sources/" + module + ".origin");
  std::string archive = output_of(builder.control({"export", "-", origin}));
  archive[archive.find("transom\x01") + sizeof(abi::ImageHeader) + 100] ^= 1;
  replace_artifact(manifest, archive);
  check_fails(pull({image}), "an image is damaged");
  check_translates_locally();
}

TEST_CASE_FIXTURE(Pushed, "a registry that dies in the middle of a pull leaves the cache sound") {
  // The lease stops the registry as it opens the last layer, and shows that it has got that far.
  signal(SIGIO, SIG_IGN);
  const posix::Descriptor blob =
      posix::open_file(registry.blob_path(manifest["layers"].back()["digest"]), O_RDWR);
  checked(fcntl(blob.get(), F_SETLEASE, F_WRLCK), "lease");
  Process pulling(pull_command({image}));
  for (int tries = 0; fcntl(blob.get(), F_GETLEASE) == F_WRLCK; ++tries) {
    REQUIRE(tries < 10'000);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  registry.kill();
  check_fails(pulling.wait(), "cannot fetch");
  check_fails(pull({image}), "will be translated here");
  check_translates_locally();
}

}  // namespace
}  // namespace transom::test
