// transomctl's commands, on private caches.
#include <doctest/doctest.h>

#include <algorithm>
#include <csignal>

#include "daemon/cache/image_file.h"
#include "daemon/cache/record.h"
#include "daemon/cache/store.h"
#include "daemon/elf/guest_code.h"
#include "tests/service/daemon_fixture.h"

namespace transom::test {
namespace {

using doctest::Contains;

doctest::String text(const std::string& output) { return output.c_str(); }

Outcome prewarm(const Daemon& daemon, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"prewarm", "--level", "base", "--only", "solo"});
  return daemon.control(arguments);
}

TEST_CASE("prewarm follows a tree's own links to its interpreter and libraries, and skips what is current") {
  const Daemon daemon;
  daemon.install("answer", "root/usr/bin/answer");
  daemon.install("tiny1", "root/opt/real/ld.so");
  daemon.install("tiny2", "root/opt/libs/libc.so.6");
  posix::make_directories(daemon.folder / "root/lib64", 0755);
  posix::make_directories(daemon.folder / "root/etc/ld.so.conf.d", 0755);
  REQUIRE(symlink("/../opt/real/ld.so", (daemon.folder / "root/lib64/ld-linux-x86-64.so.2").c_str()) == 0);
  write_file(daemon.folder / "root/etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n");
  write_file(daemon.folder / "root/etc/ld.so.conf.d/app.conf", "# ours\n/opt/libs\n");

  const Outcome first = prewarm(daemon, {"--root", daemon.folder / "root", "/usr/bin/answer"});
  CHECK(first.out + first.err == "3 modules: 3 images translated, 0 already current, 0 failed.\n");
  CHECK(prewarm(daemon, {"--root", daemon.folder / "root"}).out ==
        "3 modules: 0 images translated, 3 already current, 0 failed.\n");
  const OpenImage image = daemon.open(guest_path("tiny2"));
  CHECK(image.holds(image.entry));
}

TEST_CASE("prewarm names what it cannot use, and does the rest") {
  const Daemon daemon;
  const std::string cut = daemon.folder / "cut";
  write_file(cut, read_file(guest_path("tiny1")).substr(0, 4100));
  const Outcome outcome =
      prewarm(daemon, {"/no/such\x1b", daemon.folder / "settings", cut, guest_path("tiny1")});
  CHECK(outcome.status == 1);
  CHECK(outcome.err ==
        "transomctl: /no/such\\x1b: no such file or folder\ntransomctl: " + daemon.folder / "settings" +
            ": not an x86-64 or i386 program or library\ntransomctl: " + cut + ": it ends inside a segment\n");
  CHECK(outcome.out == "1 modules: 1 images translated, 0 already current, 3 failed.\n");
}

// Copies of a guest that differ in their last bytes, and so are different modules.
std::vector<std::string> distinct_modules(const Daemon& daemon, int count, size_t padding = 0) {
  const std::string program = read_file(guest_path("tiny1")) + std::string(padding, ' ');
  std::vector<std::string> paths;
  for (int index = 0; index < count; ++index) {
    write_file(paths.emplace_back(daemon.folder / ("module" + std::to_string(index))),
               program + std::to_string(index));
  }
  return paths;
}

// Runs the module's first function, as it were, and gives the path of its image.
std::string demand_entry(const Daemon& daemon, const std::string& module) {
  const OpenImage image = daemon.open(module);
  REQUIRE(daemon.call(image.demand(image.entry)).status == abi::Status::kInImage);
  return cache::Store{daemon.place.root}.image_path(image.module, {});
}

TEST_CASE("prewarm fails if the cache cannot hold what it made") {
  const Daemon daemon(Daemon::Kind::kPrivate, "cache_size = 1M");
  const Outcome outcome = prewarm(daemon, distinct_modules(daemon, 8, 200'000));
  CHECK(outcome.status == 1);
  CHECK(text(outcome.err) == Contains("evicted to make room for the rest; raise cache_size"));
}

TEST_CASE("wait leaves no module uncompiled, however many there are") {
  const Daemon daemon;
  std::vector<std::string> images;
  for (const std::string& module : distinct_modules(daemon, 1100))
    images.push_back(demand_entry(daemon, module));
  CHECK(daemon.control({"wait"}).status == 0);
  CHECK(std::ranges::count_if(images, cache::is_only_a_log) == 0);
}

TEST_CASE("wait finishes what an earlier daemon left, and says when that fails") {
  const Daemon daemon;
  const std::string image = demand_entry(daemon, guest_path("tiny1"));
  daemon.stop();
  // Where the daemon counts its attempts.
  const std::string obstacle = image + ".attempts";
  posix::make_directories(obstacle, 0700);
  if (cache::is_only_a_log(image)) {
    const Outcome outcome = daemon.control({"wait"});
    CHECK(outcome.status == 1);
    CHECK(text(outcome.err) == Contains("1 of the daemon's tasks failed"));
  }
  daemon.stop();
  REQUIRE(rmdir(obstacle.c_str()) == 0);
  CHECK(daemon.control({"wait"}).status == 0);
  CHECK(!cache::is_only_a_log(image));
}

TEST_CASE("a stopped daemon hangs no command") {
  const Daemon daemon;
  const pid_t pid = service::Client::connect(daemon.place)->daemon_pid();
  std::vector<std::string> prewarm_all = distinct_modules(daemon, 500);
  prewarm_all.insert(prewarm_all.begin(), {"prewarm", "--level", "base"});
  REQUIRE(kill(pid, SIGSTOP) == 0);
  for (const std::vector<std::string>& command : {{"status"}, {"doctor"}, {"wait"}, prewarm_all, {"stop"}}) {
    CAPTURE(command.front());
    const Outcome outcome = daemon.control(command);
    CHECK(outcome.status == 1);
    CHECK(text(outcome.out + outcome.err) ==
          Contains(("stopped by a signal; resume it with `kill -CONT " + std::to_string(pid)).c_str()));
  }
  kill(pid, SIGCONT);
}

TEST_CASE("verify finds an image that is well formed but wrong") {
  const Daemon daemon;
  REQUIRE(prewarm(daemon, {guest_path("tiny1")}).status == 0);
  const OpenImage image = daemon.open(guest_path("tiny1"));
  REQUIRE(daemon.call(image.demand(image.entry + 1)).status == abi::Status::kInImage);
  CHECK(daemon.control({"verify"}).out == "2 images match a new translation; 0 do not.\n");
  daemon.stop();

  const posix::Buffer other = posix::read_file(guest_path("tiny2"));
  const elf::ElfFile file(other.bytes());
  abi::ImageHeader header = cache::empty_image(image.module, {}, file.layout());
  const cache::Recipe recipe = {.kind = cache::RecordKind::kWholeModule};
  const auto record = cache::make_record(
      header, file.layout().image_address(), recipe,
      cache::translate_record(elf::guest_code(file), abi::ImageView(&header), header.size, recipe));
  cache::commit_record(header, record);
  const std::string path = cache::Store{daemon.place.root}.image_path(image.module, {});
  write_file(path, std::string(reinterpret_cast<const char*>(&header), sizeof header) +
                       std::string(record.begin(), record.end()));

  const Outcome outcome = daemon.control({"verify"});
  CHECK(outcome.status == 1);
  CHECK(text(outcome.err) == Contains("differs from a new translation; removing it"));
  CHECK(!posix::exists(path));
}

TEST_CASE("status counts across restarts, and gc trims") {
  const Daemon daemon;
  REQUIRE(prewarm(daemon, {guest_path("tiny1"), guest_path("tiny2")}).status == 0);
  CHECK(text(daemon.control({"status"}).out) == Contains("Daemon        running on"));
  REQUIRE(daemon.control({"stop"}).status == 0);
  const doctest::String status = text(daemon.control({"status", "--json"}).out);
  for (const char* part : {"\"running\": false", "\"images\": 3,", "\"translations\": 3,", "tiny2", "[vdso]"})
    CHECK(status == Contains(part));

  const std::string stale = daemon.place.root + "/0123456789abcdef/" + cache::name_of({1}, {});
  posix::make_directories(posix::parent_of(stale), 0700);
  write_file(stale, "another version's");
  CHECK(text(daemon.control({"gc"}).out) == Contains("Freed 4.0 KiB"));
  CHECK(!posix::exists(stale));
  CHECK(text(daemon.control({"gc", "--size", "0"}).out) == Contains("now takes 0.0 KiB"));
}

TEST_CASE("doctor says what is wrong and how to fix it") {
  const Daemon daemon;
  CHECK(text(daemon.control({"doctor"}).out) == Contains("ok       socket: a daemon answers"));
  daemon.stop();
  REQUIRE(chmod(daemon.place.root.c_str(), 0777) == 0);
  const Outcome outcome = daemon.control({"doctor"});
  CHECK(outcome.status == 1);
  CHECK(text(outcome.out) == Contains("PROBLEM  socket"));
  CHECK(text(outcome.out) == Contains("set TRANSOM_CACHE_DIR to a folder of your own"));
}

}  // namespace
}  // namespace transom::test
