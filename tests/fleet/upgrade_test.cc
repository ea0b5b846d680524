// What a daemon does with an earlier build's images.
#include <fcntl.h>

#include <filesystem>

#include "daemon/cache/history.h"
#include "loader/abi/vdso.h"
#include "tests/fleet/fixtures.h"
#include "tests/support/mutation.h"

namespace transom::test {
namespace {

using cache::Extent;

// Leaves the cache as an upgrade finds it, and gives the folder of the old images.
std::string outdate(const Daemon& daemon, const cache::Store& store) {
  daemon.stop();
  const std::string old = store.directory + "/0123456789abcdef";
  std::filesystem::rename(store.images(), old);
  return old;
}

OpenImage run(const Daemon& daemon, const std::string& path) {
  OpenImage image = daemon.open(path);
  REQUIRE(!daemon.call(image.demand(image.entry)).failed());
  return image;
}

TEST_CASE("a cache that 4bddd9b filled is rebuilt from its copies, with this release's vDSO") {
  const Daemon daemon;
  daemon.stop();
  output_of(run_natively({{"/bin/tar", "-xf", runfile("tests/formats/4bddd9b/images.tar.gz"), "--no-same-owner",
                           "-C", daemon.place.root}}));
  output_of(daemon.control({"wait"}));
  CHECK(daemon.control({"verify"}).out == "5 images match a new translation; 0 do not.\n");
  CHECK(cache::extent_of(cache::Store{daemon.place.root}.image_path(
            abi::kVdsoModule, {abi::FeatureLevel::kV85, abi::Ordering::kSolo})) == Extent::kWholeModule);
  CHECK(daemon.control({"prewarm", "--level", "v8.5", "--only", "solo", runfile("tests/formats/4bddd9b/hello")})
            .out == "1 modules: 0 images translated, 1 already current, 0 failed.\n");
}

TEST_CASE("an upgrade keeps all that ran, and no more of a huge module") {
  const Daemon daemon;
  const OpenImage huge = run(daemon, padded_guest());
  const OpenImage small = run(daemon, guest_path("tiny1"));
  REQUIRE(!daemon.call(small.demand(small.entry, abi::Scope::kInstruction)).failed());
  daemon.wait();
  outdate(daemon, {daemon.place.root});
  output_of(daemon.control({"wait"}));
  CHECK(daemon.open(guest_path("tiny1")).holds(small.entry, abi::Scope::kInstruction));
  CHECK(daemon.open(padded_guest()).holds(huge.entry));
  CHECK(!daemon.open(padded_guest()).holds(huge.entry + kUnusedFunction));
  CHECK(daemon.control({"verify"}).status == 0);

  // Nothing is left for the next daemon.
  const uint64_t translations = daemon.counters().translations;
  daemon.stop();
  daemon.start();
  daemon.wait();
  CHECK(daemon.counters().translations == translations);
}

TEST_CASE("the most recently used go first, and those long unused are left") {
  constexpr time_t kDay = time_t{24} * 60 * 60;
  const Daemon daemon;
  const cache::Store store = {daemon.place.root};
  std::map<int, abi::ModuleId> by_age;
  for (const int days : {3, 1, 40, 2}) {
    write_file(daemon.folder / std::to_string(days), module_marked(std::to_string(days)));
    by_age[days] = run(daemon, daemon.folder / std::to_string(days)).module;
  }
  const std::string old = outdate(daemon, store);
  for (const auto& [days, module] : by_age) {
    const std::array<timespec, 2> times = {{{time(nullptr) - (days * kDay), 0}, {0, UTIME_OMIT}}};
    checked(utimensat(AT_FDCWD, (old + "/" + cache::name_of(module, {})).c_str(), times.data(), 0),
            "utimensat");
  }
  std::vector<abi::ModuleId> order;
  for (const cache::OutdatedImage& image : cache::list_outdated_images({store})) order.push_back(image.module);
  CHECK(order == std::vector{by_age[1], by_age[2], by_age[3]});
  output_of(daemon.control({"wait"}));
  for (const auto& [days, module] : by_age)
    CHECK(cache::extent_of(store.image_path(module, {})) ==
          (days < 30 ? Extent::kWholeModule : Extent::kNothing));
}

TEST_CASE("the system service rebuilds a user's module in that user's store, and frees the old image" *
          doctest::skip(geteuid() != 0)) {
  const Daemon daemon(Daemon::Kind::kSystem);
  const abi::ModuleId module = run(daemon, daemon.install("tiny1", "private", 0700)).module;
  const cache::Store store = {daemon.place.root + "/users/0"};
  const std::string old = outdate(daemon, store);
  daemon.start();
  daemon.wait();
  CHECK(cache::extent_of(store.image_path(module, {})) == Extent::kWholeModule);
  CHECK(!posix::exists(old + "/" + cache::name_of(module, {})));
  CHECK(origins_in(daemon.place.root + "/public").empty());
}

TEST_CASE("fuzz: whatever an old image holds, the new one is sound") {
  const Daemon daemon;
  const cache::Store store = {daemon.place.root};
  const OpenImage image = run(daemon, guest_path("tiny1"));
  const posix::Buffer sound = image.read();
  const std::string path = outdate(daemon, store) + "/" + cache::name_of(image.module, {});
  Mutator mutator;
  for (size_t round = 0; round < mutator.rounds(20); ++round) {
    const auto records = mutator.mutate(sound.bytes().subspan(sizeof(abi::ImageHeader)));
    write_file(path, std::string(sound.bytes().begin(), sound.bytes().begin() + sizeof(abi::ImageHeader)) +
                         std::string(records.begin(), records.end()));
    CHECK(daemon.control({"wait"}).status == 0);
    daemon.stop();
    CHECK(daemon.control({"verify"}).status == 0);
    std::filesystem::remove_all(store.images());
  }
}

}  // namespace
}  // namespace transom::test
