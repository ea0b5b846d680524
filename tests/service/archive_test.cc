// export and import.
#include <doctest/doctest.h>
#include <fcntl.h>

#include <csignal>
#include <filesystem>
#include <set>

#include "daemon/cache/store.h"
#include "tests/service/daemon_fixture.h"
#include "tests/support/mutation.h"

namespace transom::test {
namespace {

using doctest::Contains;

doctest::String text(const std::string& output) { return output.c_str(); }

// Its cache has two images: tiny1's and the vDSO's.
struct Builder : Daemon {
  Builder() {
    REQUIRE(control({"prewarm", "--level", "base", "--only", "solo", guest_path("tiny1")}).status == 0);
  }

  [[nodiscard]] std::string exported(const std::string& name) const {
    REQUIRE(control({"export", folder / name}).out == "Exported 2 images.\n");
    return read_file(folder / name);
  }
};

std::set<std::string> files_under(const std::string& folder) {
  std::set<std::string> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (!entry.is_directory()) paths.insert(entry.path());
  }
  return paths;
}

Outcome import_bytes(const Daemon& daemon, const std::string& archive) {
  Command command = daemon.control_command({"import", "-"});
  command.input = archive;
  return run_natively(command);
}

TEST_CASE("exported images serve another cache, whose import tells the compression by the bytes") {
  const Builder builder;
  for (const auto& [name, magic] : {std::pair{"images.tar", "sources/"},
                                    {"images.tar.gz", "\x1f\x8b"},
                                    {"images.tgz", "\x1f\x8b"},
                                    {"images.tar.xz",
                                     "\xfd"
                                     "7zXZ"},
                                    {"images.tar.zst", "\x28\xb5\x2f\xfd"},
                                    {"images.tar.bz2", "BZh"}}) {
    CAPTURE(text(name));
    const std::string archive = builder.exported(name);
    CHECK(archive.starts_with(magic));
    const Daemon fleet;
    CHECK(import_bytes(fleet, archive).out == "Imported 2 images.\n");
    const OpenImage image = fleet.open(guest_path("tiny1"));
    CHECK(image.holds(image.entry));
    CHECK(fleet.counters().translations == 0);
    write_file(fleet.folder / "misnamed.xz", archive);
    CHECK(fleet.control({"import", fleet.folder / "misnamed.xz"}).out == "Imported 2 images.\n");
  }
  CHECK(builder.control({"export", "-"}).out == read_file(builder.folder / "images.tar"));
}

TEST_CASE("a damaged image is not imported") {
  std::string archive = Builder().exported("images.tar");
  for (const size_t image : {archive.find("transom\x01"), archive.rfind("transom\x01")})
    archive[image + sizeof(abi::ImageHeader) + 100] ^= 1;
  const Daemon fleet;
  const Outcome outcome = import_bytes(fleet, archive);
  CHECK(outcome.status == 1);
  CHECK(text(outcome.err) == Contains("tiny1: an image is damaged"));
  CHECK(text(fleet.control({"status", "--json"}).out) == Contains("\"images\": 0,"));
}

TEST_CASE("an archive that is cut short, even between members, is refused whole") {
  constexpr size_t kTarBlock = 512;
  const std::string archive = Builder().exported("images.tar");
  const Daemon fleet;
  const std::set<std::string> before = files_under(fleet.place.root);
  for (size_t size = 0; size < archive.find_last_not_of('\0') + kTarBlock; size += kTarBlock) {
    CAPTURE(size);
    CHECK(text(import_bytes(fleet, archive.substr(0, size)).err) == Contains("cannot read standard input: "));
  }
  CHECK(files_under(fleet.place.root) == before);
}

TEST_CASE("fuzz: whatever an archive holds, import ends by itself and leaves a sound cache") {
  const std::string archive = Builder().exported("images.tar");
  const Daemon fleet;
  Mutator mutator;
  for (size_t round = 0; round < mutator.rounds(40); ++round) {
    const auto bytes = mutator.mutate({reinterpret_cast<const uint8_t*>(archive.data()), archive.size()});
    CHECK(import_bytes(fleet, {bytes.begin(), bytes.end()}).status <= 1);
  }
  CHECK(fleet.control({"verify"}).status == 0);
}

TEST_CASE("an import that is killed leaves nothing") {
  const std::string archive = Builder().exported("images.tar");
  const Daemon fleet;
  const std::set<std::string> before = files_under(fleet.place.root);
  REQUIRE(mkfifo((fleet.folder / "pipe").c_str(), 0600) == 0);
  Process import(fleet.control_command({"import", fleet.folder / "pipe"}));
  const posix::Descriptor pipe = posix::open_file(fleet.folder / "pipe", O_WRONLY);
  // The members again and again, with no end marker: far more than a pipe holds, so the first have been read.
  const std::string members = archive.substr(0, archive.size() - 1024);
  for (size_t sent = 0; sent < (4 << 20); sent += members.size())
    posix::write_all(pipe, {reinterpret_cast<const uint8_t*>(members.data()), members.size()});
  kill(-import.pid(), SIGKILL);
  CHECK(import.wait().signal == SIGKILL);
  CHECK(files_under(fleet.place.root) == before);
}

TEST_CASE("gc removes what an earlier version's interrupted import left, and no file of the user's") {
  const Daemon daemon;
  const cache::Store left = {daemon.place.root + "/import-Ab12Cd"};
  const std::string own = daemon.place.root + "/import-backup/notes";
  for (const std::string& path :
       {left.source_path({1}), left.directory + "/0123456789abcdef/" + cache::name_of({1}, {}), own}) {
    posix::make_directories(posix::parent_of(path), 0700);
    write_file(path, "bytes");
  }
  CHECK(daemon.control({"gc"}).status == 0);
  CHECK(!posix::exists(left.directory));
  CHECK(posix::exists(own));
}

TEST_CASE("an export that fails leaves the archive that was there, and nothing beside it") {
  const Builder builder;
  const ScratchFolder folder;
  const std::string path = folder / "images.tar";
  write_file(path, "last week's", 0640);
  Command command = builder.control_command({"export", path});
  command.arguments.insert(command.arguments.begin(), {"/usr/bin/prlimit", "--fsize=4096"});
  const Outcome outcome = run_natively(command);
  CHECK(outcome.status == 1);
  CHECK(text(outcome.err) == Contains("File too large"));
  CHECK(read_file(path) == "last week's");
  CHECK(files_under(folder.path()) == std::set{path});

  // One that succeeds follows a link, and keeps the mode.
  std::filesystem::create_symlink(path, folder / "latest");
  CHECK(builder.control({"export", folder / "latest"}).status == 0);
  CHECK(read_file(path) == builder.exported("images.tar"));
  CHECK(std::filesystem::status(path).permissions() == std::filesystem::perms{0640});
  CHECK(std::filesystem::status(builder.folder / "images.tar").permissions() == std::filesystem::perms{0600});
}

}  // namespace
}  // namespace transom::test
