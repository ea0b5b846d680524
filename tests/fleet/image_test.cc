// prewarm --image.
#include <filesystem>

#include "tests/fleet/fixtures.h"

namespace transom::test {
namespace {

using doctest::Contains;
using enum Member::Kind;

Outcome prewarm(const Daemon& daemon, const std::string& image, const std::vector<std::string>& more = {}) {
  Command command = daemon.control_command({"prewarm", "--level", "base", "--only", "solo", "--image", image});
  command.arguments.insert(command.arguments.end(), more.begin(), more.end());
  const ScratchFolder scratch;
  command.environment.push_back("TMPDIR=" + scratch.path());
  Outcome outcome = run_natively(command);
  CHECK(std::filesystem::is_empty(scratch.path()));
  return outcome;
}

Member module_at(const std::string& path) { return {path, module_marked(path)}; }

TEST_CASE("layers stack, and a whiteout hides only what is below it") {
  const ImageLayout layout({{module_at("usr/bin/kept"),
                             module_at("usr/bin/deleted"),
                             module_at("usr/bin/replaced"),
                             module_at("gone/deep/file"),
                             module_at("opaque/old"),
                             module_at("opaque/sub/old"),
                             module_at("now-a-file/old"),
                             module_at("first-name"),
                             {"second-name", "first-name", kHardLink},
                             {"bin", "usr/bin", kLink},
                             module_at("usr/bin/deleted-by-link")},
                            {{"./", "", kFolder},
                             {"usr/bin/", "", kFolder},
                             {"usr/bin/.wh.deleted"},
                             {"usr/bin/replaced", "#!/bin/sh\n"},
                             {".wh.gone"},
                             module_at("opaque/sub/new"),
                             {"opaque/.wh..wh..opq"},
                             module_at("now-a-file"),
                             {".wh.first-name"},
                             module_at("bin/by-link"),
                             {"bin/.wh.deleted-by-link"},
                             module_at("same-layer"),
                             {".wh.same-layer"}},
                            {}});
  const Daemon daemon;
  CHECK(output_of(prewarm(daemon, layout.path())) ==
        "6 modules: 6 images translated, 0 already current, 0 failed.\n");
  CHECK(origins_in(daemon.place.root) == Names{"/usr/bin/kept", "/opaque/sub/new", "/now-a-file",
                                               "/second-name", "/usr/bin/by-link", "/same-layer"});
  CHECK(output_of(prewarm(daemon, layout.path())) ==
        "6 modules: 0 images translated, 6 already current, 0 failed.\n");
  CHECK(daemon.control({"verify"}).status == 0);
}

TEST_CASE("no name or link in a layer leads out of its folder") {
  const ScratchFolder outside;
  write_file(outside / "file", "precious");
  const std::string upwards = "../../../../../../.." + outside.path();
  const Daemon daemon;
  const ImageLayout layout({{{"absolute", outside.path(), kLink},
                             {"relative", upwards, kLink},
                             {"to-file", outside / "file", kLink}},
                            {{"absolute/.wh.file"},
                             {"relative/.wh..wh..opq"},
                             module_at("absolute/a"),
                             module_at("relative/b"),
                             module_at(upwards + "/c"),
                             module_at(outside / "d"),
                             module_at("to-file")}});
  output_of(prewarm(daemon, layout.path()));
  CHECK(origins_in(daemon.place.root) ==
        Names{outside / "a", outside / "b", outside / "c", outside / "d", "/to-file"});
  for (const Layer& layer :
       {Layer{{"link", outside / "file", kHardLink}}, Layer{{"link", upwards + "/file", kHardLink}},
        Layer{{".wh..."}}, Layer{{"loop", "loop", kLink}, {"loop/file"}}}) {
    CHECK(text(prewarm(daemon, ImageLayout({layer}).path()).err) ==
          Contains(text("layer 1: " + layer.back().path + ": ")));
  }
  CHECK(posix::list_directory(outside.path()) == std::vector<std::string>{"file"});
  CHECK(read_file(outside / "file") == "precious");
}

TEST_CASE("an image may be in either kind of archive, and paths choose from it") {
  const ImageLayout layout({{module_at("bin/one"), module_at("opt/two")}});
  for (const std::string transport : {"oci-archive:", "docker-archive:"}) {
    const Daemon daemon;
    output_of(skopeo({"copy", "oci:" + layout.path(), transport + (daemon.folder / "image.tar")}));
    output_of(prewarm(daemon, daemon.folder / "image.tar", {"/opt"}));
    CHECK(origins_in(daemon.place.root) == Names{"/opt/two"});
  }
}

TEST_CASE("names in a layer may be long, and in any alphabet") {
  const std::string path = "/caf\xc3\xa9/" + std::string(200, 'x');
  const Daemon daemon;
  output_of(prewarm(daemon, ImageLayout({{module_at(path)}}).path()));
  CHECK(origins_in(daemon.place.root) == Names{path});
}

TEST_CASE("a prewarmed image has the way back from a signal handler") {
  const std::string guest = runfile("tests/fleet/restorer");
  const Daemon daemon;
  output_of(prewarm(daemon, ImageLayout({Layer{{"restorer", read_file(guest)}}}).path()));
  const OpenImage image = daemon.open(guest);
  CHECK(image.holds(image.entry + 32));
}

TEST_CASE("what is no x86-64 image is refused with the cause") {
  const Daemon daemon;
  write_file(daemon.folder / "tree.tar", tar_of({module_at("one")}));
  CHECK(text(prewarm(daemon, daemon.folder / "tree.tar").err) == Contains("is not an archive of an image"));
  CHECK(text(prewarm(daemon, daemon.folder.path()).err) == Contains("is not an OCI layout"));
  CHECK(text(prewarm(daemon, daemon.folder / "missing").err) == Contains("No such file"));
  CHECK(text(prewarm(daemon, ImageLayout({Layer{{"notes", "text"}}}).path()).err) ==
        Contains("found no x86-64 program"));
}

TEST_CASE("a recorded run keeps to the modules that ran, and in a huge one to the functions") {
  const Daemon recorder;
  const OpenImage ran = recorder.open(padded_guest());
  REQUIRE(!recorder.call(ran.demand(ran.entry)).failed());
  output_of(recorder.control({"export", recorder.folder / "run.tar"}));

  const ImageLayout layout({{{"padded", read_file(padded_guest())}, module_at("unused")}});
  const Daemon builder;
  output_of(prewarm(builder, layout.path(), {"--profile", recorder.folder / "run.tar"}));
  CHECK(origins_in(builder.place.root) == Names{"/padded"});
  CHECK(builder.open(padded_guest()).holds(ran.entry));
  CHECK(!builder.open(padded_guest()).holds(ran.entry + kUnusedFunction));
  CHECK(builder.control({"verify"}).status == 0);
  output_of(prewarm(builder, layout.path()));
  CHECK(builder.open(padded_guest()).holds(ran.entry + kUnusedFunction));
  CHECK(text(prewarm(builder, ImageLayout({{module_at("other")}}).path(),
                     {"--profile", recorder.folder / "run.tar"})
                 .err) == Contains("used none of this image's files"));
}

}  // namespace
}  // namespace transom::test
