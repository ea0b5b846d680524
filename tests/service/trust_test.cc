// The promises of docs/security.md, between real users of one system daemon.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <filesystem>
#include <thread>

#include "daemon/cache/cache.h"
#include "daemon/cache/digest.h"
#include "tests/service/daemon_fixture.h"

namespace transom::test {
namespace {

using abi::Op;
using abi::Status;

constexpr uid_t kAlice = 61'001;
constexpr uid_t kBob = 61'002;
const bool kLacksUsers = geteuid() != 0;

abi::ModuleId id_of(const std::string& guest) {
  return cache::sha256({posix::read_file(guest_path(guest)).bytes()});
}

OpenImage open_as(uid_t user, const Daemon& daemon, const std::string& path) {
  const ActingAs acting(user);
  return daemon.open(path);
}

bool has_memo_as(uid_t user, const Daemon& daemon, const std::string& path) {
  const ActingAs acting(user);
  return daemon.has_memo(path);
}

bool can_read(uid_t user, const std::string& path) {
  const ActingAs acting(user);
  return static_cast<bool>(posix::Descriptor(open(path.c_str(), O_RDONLY)));
}

void give(const std::string& path, uid_t user, mode_t mode) {
  REQUIRE(chown(path.c_str(), user, user) == 0);
  REQUIRE(chmod(path.c_str(), mode) == 0);
}

void overwrite(const std::string& path, const std::string& bytes) {
  checked(pwrite(posix::open_file(path, O_WRONLY).get(), bytes.data(), bytes.size(), 0), path);
}

TEST_CASE("users share a public module's image, which none of them can write" * doctest::skip(kLacksUsers)) {
  const Daemon daemon(Daemon::Kind::kSystem);
  const std::string path = daemon.install("tiny1", "program");
  const OpenImage first = open_as(kAlice, daemon, path);
  const OpenImage second = open_as(kBob, daemon, path);
  CHECK(posix::same_file(posix::status_of(first.file), posix::status_of(second.file)));

  const ActingAs alice(kAlice);
  CHECK(open(first.file.proc_path().c_str(), O_RDWR) < 0);
  CHECK(mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED, first.file.get(), 0) == MAP_FAILED);
  CHECK(daemon.call({.op = Op::kStop}).text() == "only root may stop the system service");
}

TEST_CASE("nobody reads the translation of code that they cannot read" * doctest::skip(kLacksUsers)) {
  const Daemon daemon(Daemon::Kind::kSystem);
  const std::string path = daemon.install("tiny1", "folder/secret", 0644);
  uid_t owner = kAlice;
  SUBCASE("a user's closed file") { give(path, kAlice, 0600); }
  SUBCASE("root's closed file") { give(path, owner = 0, 0600); }
  SUBCASE("root's open file in a closed folder") { give(daemon.folder / "folder", kAlice, 0700); }
  {
    const ActingAs acting(owner);
    const OpenImage image = daemon.open(path);
    REQUIRE(daemon.call(image.demand(image.entry)).status == Status::kInImage);
  }
  size_t files = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(daemon.place.root)) {
    if (!cache::module_in(entry.path().filename().string())) continue;
    ++files;
    CHECK_MESSAGE(!can_read(kBob, entry.path()), entry.path().string());
  }
  CHECK(files >= 2);

  const abi::ModuleId module = id_of("tiny1");
  const ActingAs bob(kBob);
  for (const Op op : {Op::kOpenModule, Op::kTranslate}) {
    CHECK(daemon.call({.op = op, .address = 0x1000, .module = module}).status == Status::kUnknownModule);
  }
}

TEST_CASE("a file that changes while it is opened poisons no image" * doctest::skip(kLacksUsers)) {
  const Daemon daemon(Daemon::Kind::kSystem);
  const std::string changing = daemon.install("tiny1", "changing");
  const std::string steady = daemon.install("tiny1", "steady");
  const std::array versions = {read_file(guest_path("tiny1")), read_file(guest_path("tiny2"))};
  {
    const posix::Descriptor file = posix::open_file(changing, O_WRONLY);
    const std::jthread writer([&](const std::stop_token& stop) {
      for (size_t turn = 0; !stop.stop_requested(); ++turn) {
        std::ignore = pwrite(file.get(), versions[turn % 2].data(), versions[turn % 2].size(), 0);
        std::this_thread::yield();
      }
    });
    const ActingAs alice(kAlice);
    for (int round = 0; round < 200; ++round) {
      try {
        const OpenImage image = daemon.open(changing);
        REQUIRE(daemon.call(image.demand(image.entry)).status == Status::kInImage);
      } catch (const std::runtime_error& error) {
        REQUIRE(std::string(error.what()) == "the file keeps changing");
      }
    }
  }
  const OpenImage victim = open_as(kBob, daemon, steady);
  REQUIRE(daemon.call(victim.demand(victim.entry)).status == Status::kInImage);

  const Daemon undisturbed;
  const OpenImage right = undisturbed.open(steady);
  REQUIRE(undisturbed.call(right.demand(right.entry)).status == Status::kInImage);
  CHECK(std::ranges::equal(victim.read().bytes(), right.read().bytes()));
}

TEST_CASE("a request that names another module changes nothing in it" * doctest::skip(kLacksUsers)) {
  const Daemon daemon(Daemon::Kind::kSystem);
  const OpenImage victim = open_as(kBob, daemon, daemon.install("tiny1", "victim"));
  const posix::Descriptor other = posix::open_file(daemon.install("tiny2", "other"), O_RDONLY);
  const posix::Buffer other_bytes = posix::read_file(guest_path("tiny2"));

  const ActingAs alice(kAlice);
  abi::Request lie = victim.demand(victim.entry);
  CHECK(daemon.call(lie, other_bytes.bytes()).status == Status::kRefused);
  lie.op = Op::kTranslateBytes;
  CHECK(daemon.call(lie, other_bytes.bytes()).status == Status::kUnit);
  lie.op = Op::kOpenFile;
  const service::Response opened = daemon.call(lie, {}, other.get());
  CHECK(!posix::same_file(posix::status_of(opened.descriptor), posix::status_of(victim.file)));
  CHECK(victim.read().bytes().size() == sizeof(abi::ImageHeader));
}

TEST_CASE("one user's generated code is kept from the others" * doctest::skip(kLacksUsers)) {
  const Daemon daemon(Daemon::Kind::kSystem);
  const auto size_of_templates = [&] {
    return posix::status_of(daemon.call({.op = Op::kOpenTemplates}).descriptor).st_size;
  };
  const std::string stored =
      cache::Cache({daemon.place.root, true}).store_of(kAlice).image_path({}, {}) + ".generated";
  {
    const ActingAs alice(kAlice);
    REQUIRE(daemon.call({.op = Op::kTranslateBytes}, std::vector<uint8_t>{0xc3}).status == Status::kUnit);
    CHECK(size_of_templates() > sizeof(abi::ImageHeader));
  }
  REQUIRE(posix::exists(stored));
  const ActingAs bob(kBob);
  CHECK(size_of_templates() == sizeof(abi::ImageHeader));
  CHECK(!posix::Descriptor(open(stored.c_str(), O_RDONLY)));
}

TEST_CASE("the memo never speaks for a file that may have changed" *
          doctest::skip(kLacksUsers || lacks_memo())) {
  const Daemon daemon(Daemon::Kind::kSystem);
  const std::string shared = daemon.install("tiny1", "shared");
  const std::string restored = daemon.install("tiny1", "restored");
  const std::string held = daemon.install("tiny1", "held");
  give(restored, kAlice, 0755);
  const posix::Descriptor writer = posix::open_file(held, O_RDWR);
  for (const std::string& path : {shared, restored, held}) {
    open_as(kBob, daemon, path);
    CHECK(!has_memo_as(kBob, daemon, path));  // too new
  }
  daemon.wait();
  CHECK(has_memo_as(kAlice, daemon, shared));
  CHECK(!has_memo_as(kBob, daemon, held));
  CHECK(has_memo_as(kBob, daemon, restored));
  CHECK(!has_memo_as(kAlice, daemon, restored));  // not root's, so each user has their own entry

  const struct stat before = posix::status_of(posix::open_file(restored, O_RDONLY));
  const std::string other = read_file(guest_path("tiny2"));
  REQUIRE(std::cmp_equal(other.size(), before.st_size));
  {
    const ActingAs alice(kAlice);
    overwrite(restored, other);
    const timespec times[] = {before.st_atim, before.st_mtim};
    REQUIRE(utimensat(AT_FDCWD, restored.c_str(), times, 0) == 0);
  }
  CHECK(!has_memo_as(kBob, daemon, restored));
  CHECK(open_as(kBob, daemon, restored).module == id_of("tiny2"));
}

TEST_CASE("one user at a limit does not hold up another" * doctest::skip(kLacksUsers)) {
  const Daemon daemon(Daemon::Kind::kSystem);
  const std::string path = daemon.install("tiny1", "program");
  std::vector<service::Client> stalled;
  {
    const ActingAs alice(kAlice);
    for (int count = 0; count < 64; ++count) {
      service::Client& client = stalled.emplace_back(service::Client::connect(daemon.place).value());
      posix::write_all(client.socket(), posix::bytes_of(abi::Request{.payload_size = abi::kMaxRequestPayload}));
    }
    std::ignore = daemon.counters();  // by its reply, the daemon has read those
    CHECK(daemon.call({.op = Op::kTranslateBytes}, std::vector<uint8_t>(1)).status == Status::kBusy);
  }
  const ActingAs bob(kBob);
  CHECK(daemon.call({.op = Op::kTranslateBytes}, std::vector<uint8_t>{0xc3}).status == Status::kUnit);
  CHECK(daemon.open(path).file);
}

}  // namespace
}  // namespace transom::test
