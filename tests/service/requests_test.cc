// The daemon's answers to good, bad and ill-timed requests.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <filesystem>
#include <thread>

#include "daemon/cache/build.h"
#include "daemon/cache/inventory.h"
#include "daemon/posix/socket.h"
#include "tests/service/daemon_fixture.h"
#include "tests/support/mutation.h"

namespace transom::test {
namespace {

using abi::Op;
using abi::Scope;
using abi::Status;

const std::vector<uint8_t> kReturnSeven = {0xb8, 7, 0, 0, 0, 0xc3};
constexpr abi::Request kBytesRequest = {.op = Op::kTranslateBytes, .address = 0x1000, .base = 0x1000};

uint64_t cache_bytes(const Daemon& daemon) { return total_bytes(cache::list_holdings({{daemon.place.root}})); }

bool is_unit_for(const service::Response& response, const abi::Request& request) {
  const size_t start = request.op == Op::kTranslateBytes ? sizeof(abi::RecordHeader) : 0;
  return response.status == Status::kUnit &&
         abi::UnitView(response.payload.data() + start).find_entry(request.address) != nullptr;
}

TEST_CASE("a demand is appended to the image that the client has open, once") {
  const Daemon daemon;
  const OpenImage image = daemon.open(guest_path("tiny1"));
  CHECK(!image.holds(image.entry));
  for (int repeat = 0; repeat < 2; ++repeat)
    CHECK(daemon.call(image.demand(image.entry)).status == Status::kInImage);
  CHECK(image.holds(image.entry));
  CHECK(daemon.counters().translations == 1);
  CHECK((fcntl(image.file.get(), F_GETFL) & O_ACCMODE) == O_RDONLY);
}

TEST_CASE("a private unit orders the frame of a cold part") {
  const Daemon daemon;
  const OpenImage image = daemon.open(guest_path("cold_part"));
  abi::Request request = image.demand(image.entry);
  request.variant.ordering = abi::Ordering::kOrdered;  // which is not the image that it has open
  const service::Response response = daemon.call(request);
  REQUIRE(is_unit_for(response, request));
  const auto* words = reinterpret_cast<const uint32_t*>(response.payload.data());
  const auto is_ldar = [](uint32_t word) { return (word & 0xffff'fc00) == 0x88df'fc00; };
  CHECK(std::count_if(words, words + (response.payload.size() / 4), is_ldar) == 1);
}

TEST_CASE("compiling keeps late entries and precise blocks, and reaches running guests") {
  const Daemon daemon;
  const OpenImage old = daemon.open(guest_path("tiny1"));
  const uint64_t late = old.entry + 1;
  REQUIRE(daemon.call(old.demand(late)).status == Status::kInImage);
  REQUIRE(daemon.call(old.demand(late, Scope::kPreciseBlock)).status == Status::kInImage);
  daemon.wait();
  const OpenImage compiled = daemon.open(guest_path("tiny1"));
  CHECK(!posix::same_file(posix::status_of(old.file), posix::status_of(compiled.file)));
  for (const OpenImage* image : {&old, &compiled}) {
    CHECK(image->holds(image->entry));
    CHECK(image->holds(late));
    CHECK(image->holds(late, Scope::kPreciseBlock));
  }
  const abi::Request request = old.demand(late, Scope::kInstruction);
  CHECK(is_unit_for(daemon.call(request), request));
  CHECK(compiled.holds(late, Scope::kInstruction));
}

TEST_CASE("a new daemon serves an old one's modules, and compiles the logs that it left") {
  const Daemon daemon;
  const std::string path = daemon.install("tiny1", "program");
  const OpenImage image = daemon.open(path);
  REQUIRE(daemon.call(image.demand(image.entry)).status == Status::kInImage);
  daemon.stop();
  REQUIRE(unlink(path.c_str()) == 0);
  daemon.start();
  CHECK(daemon.call(image.demand(image.entry, Scope::kInstruction)).status == Status::kInImage);
  daemon.wait();
  CHECK(abi::ImageView(image.read().bytes().data()).main() != 0);
}

TEST_CASE("a damaged image or copy is replaced") {
  const Daemon daemon;
  const cache::Store store = {daemon.place.root};
  OpenImage image = daemon.open(guest_path("tiny1"));
  REQUIRE(daemon.call(image.demand(image.entry)).status == Status::kInImage);
  const std::string path = store.image_path(image.module, {});
  const std::string good = read_file(path);
  std::string bad = good;

  SUBCASE("truncated") { bad.resize(bad.size() - 16); }
  SUBCASE("with a bit flipped") { bad[sizeof(abi::ImageHeader) + 100] ^= 1; }
  SUBCASE("from another version") { bad[offsetof(abi::ImageHeader, build)] ^= 1; }
  SUBCASE("whose module's copy is damaged") {
    daemon.stop();
    write_file(store.source_path(image.module), read_file(guest_path("tiny2")));
    daemon.start();
    CHECK(daemon.call(image.demand(image.entry + 1)).status == Status::kUnknownModule);
    CHECK(!posix::exists(path));
  }
  SUBCASE("by a power cut, which leaves it sealed but ends the boot") {
    daemon.stop();
    std::fill(bad.end() - 64, bad.end(), 0);
    write_file(path, std::exchange(bad, good));
    const timespec times[] = {{abi::kSealTime, 0}, {abi::kSealTime, 0}};
    REQUIRE(utimensat(AT_FDCWD, path.c_str(), times, 0) == 0);
    std::filesystem::rename(store.memo(), store.images() + "/00000000-0000-0000");
    daemon.start();
  }
  if (bad != good) write_file(path, bad);

  image = daemon.open(guest_path("tiny1"));
  CHECK(!image.holds(image.entry));
  CHECK(daemon.call(image.demand(image.entry)).status == Status::kInImage);
  CHECK(read_file(path) == good);
}

TEST_CASE("with no space to store code, a guest still gets it") {
  const Daemon daemon(Daemon::Kind::kPrivate, "cache_size = 1M");
  write_file(daemon.folder / "big", read_file(guest_path("tiny1")) + std::string(600 << 10, 'x'));
  CHECK_THROWS_WITH((void)daemon.open(daemon.folder / "big"),
                    doctest::Contains("more than half of cache_size"));
  CHECK(is_unit_for(daemon.call(kBytesRequest, kReturnSeven), kBytesRequest));
}

TEST_CASE("the cache stays under its limit") {
  const Daemon daemon(Daemon::Kind::kPrivate, "cache_size = 1M");
  for (int number = 0; number < 100; ++number) {
    write_file(daemon.folder / "program", read_file(guest_path("tiny1")) + std::to_string(number));
    const OpenImage image = daemon.open(daemon.folder / "program");
    REQUIRE(daemon.call(image.demand(image.entry)).status == Status::kInImage);
    REQUIRE(cache_bytes(daemon) <= 1 << 20);
  }
  CHECK(cache_bytes(daemon) > 1 << 19);
}

TEST_CASE("generated code is translated once, wherever it lies and whichever daemon is asked") {
  const Daemon daemon;
  CHECK(is_unit_for(daemon.call(kBytesRequest, kReturnSeven), kBytesRequest));
  daemon.stop();
  daemon.start();
  CHECK(daemon.call({.op = Op::kTranslateBytes, .address = 0x5003, .base = 0x5003}, kReturnSeven).status ==
        Status::kUnit);
  CHECK(daemon.counters().translations == 1);
  daemon.call(kBytesRequest, std::vector<uint8_t>{0xb8, 8, 0, 0, 0, 0xc3});
  CHECK(daemon.counters().translations == 2);
  CHECK(cache_bytes(daemon) > 0);
}

TEST_CASE("a file on tmpfs is hashed again only if it may have been written") {
  const Daemon daemon;
  const std::string path = "/dev/shm/" + std::string(posix::last_component(daemon.folder.path()));
  write_file(path, read_file(guest_path("tiny1")));
  const abi::ModuleId first = daemon.open(path).module;
  const uint64_t hashed = daemon.counters().hashed_bytes;
  CHECK(daemon.open(path).module == first);
  CHECK(daemon.counters().hashed_bytes == hashed);

  // A write to a page that has been read moves none of the file's times.
  const size_t last = read_file(path).size() - 1;
  void* mapping =
      mmap(nullptr, last + 1, PROT_READ | PROT_WRITE, MAP_SHARED, posix::open_file(path, O_RDWR).get(), 0);
  volatile uint8_t& byte = static_cast<uint8_t*>(mapping)[last];
  const uint8_t original = byte;
  SUBCASE("by a writer that has gone") {
    byte = original + 1;
    munmap(mapping, last + 1);
    CHECK(daemon.open(path).module != first);
  }
  SUBCASE("by one that is still there") {
    CHECK(daemon.open(path).module == first);
    byte = original + 1;
    CHECK(daemon.open(path).module != first);
    munmap(mapping, last + 1);
  }
  unlink(path.c_str());
}

TEST_CASE("a report of misaligned sites is checked, and stored once") {
  const Daemon daemon;
  const OpenImage image = daemon.open(guest_path("tiny1"));
  const auto report = [&](std::vector<uint64_t> words, abi::Ordering ordering = abi::Ordering::kOrdered) {
    words.insert(words.begin(), sizeof(abi::Ticket) / sizeof(uint64_t), 0);
    return daemon.call(
        {.op = Op::kReportMisaligned, .variant = {abi::FeatureLevel::kBase, ordering}, .module = image.module},
        {reinterpret_cast<const uint8_t*>(words.data()), words.size() * sizeof(uint64_t)});
  };
  CHECK(report({}).text() == "malformed list of sites");
  CHECK(report({image.entry, 0}).text() == "the address is outside the code");
  CHECK(report({image.entry}, abi::Ordering::kSolo).text() == "only ordered code needs alignment");
  for (int round = 0; round < 2; ++round) {
    const uint64_t translations = daemon.counters().translations;
    CHECK(report({image.entry, image.entry}).status == Status::kDone);
    daemon.wait();
    CHECK((daemon.counters().translations > translations) == (round == 0));
  }
}

TEST_CASE("a bad request is refused with its cause") {
  const Daemon daemon;
  const auto refusal = [&](const std::string& path, int flags) {
    return daemon.call({.op = Op::kOpenFile}, {}, posix::open_file(path, flags).get()).text();
  };
  CHECK(daemon.call({.op = Op::kOpenFile}).text() == "the request has no descriptor");
  CHECK(refusal(guest_path("tiny1"), O_PATH) == "the file is not open for reading");
  CHECK(refusal(daemon.folder.path(), O_RDONLY) == "not a regular file");
  CHECK(refusal(daemon.folder / "settings", O_RDONLY) == "not an x86-64 or i386 program or library");
  CHECK(daemon.call({.op = static_cast<Op>(99)}).text() == "unknown request");
  CHECK(daemon.call({.op = Op::kOpenModule}).status == Status::kUnknownModule);
  CHECK(daemon.call(daemon.open(guest_path("tiny1")).demand(0)).text() == "the address is outside the code");

  auto client = service::Client::connect(daemon.place).value();
  posix::write_all(client.socket(), posix::bytes_of(abi::Request{.abi = 1}));
  CHECK(client.receive().text().starts_with("the daemon is of another version"));
}

TEST_CASE("fuzz: every mutated request is answered, and the daemon lives") {
  const Daemon daemon;
  const pid_t pid = service::Client::connect(daemon.place)->daemon_pid();
  const OpenImage image = daemon.open(guest_path("tiny1"));
  const posix::Descriptor file = posix::open_file(guest_path("tiny2"), O_RDONLY);
  std::vector<abi::Request> requests = {image.demand(image.entry), kBytesRequest, {.op = Op::kOpenFile}};
  requests[1].payload_size = kReturnSeven.size();
  Mutator mutator;
  size_t served = 0;
  for (size_t round = 0; round < mutator.rounds(3000); ++round) {
    abi::Request request = requests[round % requests.size()];
    std::vector<uint8_t> bytes(posix::bytes_of(request).begin(), posix::bytes_of(request).end());
    if (request.payload_size != 0) bytes.insert(bytes.end(), kReturnSeven.begin(), kReturnSeven.end());
    bytes = mutator.mutate(bytes);
    if (bytes.size() > offsetof(abi::Request, op)) {
      std::ranges::copy(posix::bytes_of(cache::abi_id()), bytes.begin());
      const auto op = static_cast<Op>(bytes[offsetof(abi::Request, op)]);
      if (op == Op::kStop || op == Op::kConnect || op == Op::kWait) continue;
    }
    auto client = service::Client::connect(daemon.place).value();
    posix::send_some(client.socket(), bytes, request.op == Op::kOpenFile ? file.get() : -1);
    shutdown(client.socket().get(), SHUT_WR);
    if (!client.receive().failed()) ++served;
  }
  CHECK(served > 100);
  CHECK(service::Client::connect(daemon.place)->daemon_pid() == pid);
}

TEST_CASE("a private daemon exits when idle, and refuses a folder that others can write") {
  const ScratchFolder folder;
  // Longer than a socket's address.
  const auto place = service::Place::private_cache(folder / std::string(120, 'x'));
  const Command start = {
      {runfile("daemon/transomd"), "--cache-dir", place.root, "--detach", "--idle-exit", "1"}};
  REQUIRE(run_natively(start).status == 0);
  const pid_t pid = service::Client::connect(place).value().daemon_pid();
  CHECK(getsid(pid) == pid);
  CHECK(posix::read_link("/proc/" + std::to_string(pid) + "/cwd") == "/");
  REQUIRE(run_natively(start).status == 0);
  CHECK(service::Client::connect(place).value().daemon_pid() == pid);
  REQUIRE(service::Client::connect(place).value().call({.op = Op::kWait}).status == Status::kDone);
  while (posix::exists(place.socket)) std::this_thread::sleep_for(std::chrono::milliseconds(20));

  REQUIRE(chmod(place.root.c_str(), 0777) == 0);
  CHECK(run_natively(start).err == "transomd: " + place.root + " is writable by everyone\n");
}

TEST_CASE("the daemon does not keep a client's lock on a file that it means to hash again") {
  const Daemon daemon;
  const std::string path = daemon.install("tiny1", "new");
  for (int round = 0; round < 100; ++round) {
    const posix::Descriptor file = posix::open_file(path, O_RDONLY);
    REQUIRE(flock(file.get(), LOCK_EX | LOCK_NB) == 0);
    REQUIRE(daemon.call({.op = Op::kOpenFile}, {}, file.get()).status == Status::kImage);
  }
}

}  // namespace
}  // namespace transom::test
