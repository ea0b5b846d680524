// What the system daemon gives to containers, with the test in the broker's place.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <filesystem>

#include "daemon/cache/build.h"
#include "daemon/cache/digest.h"
#include "daemon/cache/inventory.h"
#include "daemon/elf/elf_file.h"
#include "daemon/posix/socket.h"
#include "tests/service/daemon_fixture.h"

namespace transom::test {
namespace {

using abi::Op;
using abi::Status;

const bool kLacksUsers = geteuid() != 0;

class Container {
 public:
  Container(const Daemon& daemon, uint64_t number) : client_(admit(daemon, number)) {}

  OpenImage open(const std::string& path) {
    const posix::Descriptor file = posix::open_file(path, O_RDONLY);
    service::Response response = client_.call({.op = Op::kOpenFile}, {}, file.get());
    REQUIRE(response.status == Status::kImage);
    ticket = response.payload;
    return OpenImage::of(std::move(response.descriptor), file);
  }

  Status call(const abi::Request& request) { return client_.call(request, ticket).status; }
  service::Client& client() { return client_; }

  std::vector<uint8_t> ticket;  // of the last file opened

 private:
  static posix::Descriptor admit(const Daemon& daemon, uint64_t number) {
    std::array<int, 2> pair = {};
    checked(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()), "socketpair");
    const abi::Request request = {.abi = cache::abi_id(), .op = Op::kAdmit, .address = number};
    posix::send_some(posix::connect_to(daemon.place.socket), posix::bytes_of(request),
                     posix::Descriptor(pair[1]).get());
    return posix::Descriptor(pair[0]);
  }

  service::Client client_;
};

// In a folder that the daemon cannot enter, as a container's files are.
std::string install_inside(const Daemon& daemon, const std::string& guest, const std::string& name,
                           mode_t mode) {
  const std::string path = daemon.install(guest, "layers/" + name, mode);
  checked(chmod((daemon.folder / "layers").c_str(), 0700), path);
  return path;
}

bool is_same_image(const OpenImage& first, const OpenImage& second) {
  return posix::same_file(posix::status_of(first.file), posix::status_of(second.file));
}

TEST_CASE("containers share the image of a file that all their users may read, and no other" *
          doctest::skip(kLacksUsers)) {
  const Daemon daemon(Daemon::Kind::kSystem);
  Container first(daemon, 1);
  Container second(daemon, 2);
  CHECK(is_same_image(first.open(install_inside(daemon, "tiny1", "a", 0755)),
                      second.open(install_inside(daemon, "tiny1", "b", 0755))));
  CHECK(!is_same_image(first.open(install_inside(daemon, "tiny2", "c", 0700)),
                       second.open(install_inside(daemon, "tiny2", "d", 0700))));
}

TEST_CASE("a module's name gets a container nothing without its ticket" * doctest::skip(kLacksUsers)) {
  const Daemon daemon(Daemon::Kind::kSystem);
  Container owner(daemon, 1);
  Container other(daemon, 2);
  const OpenImage hosts = daemon.open(daemon.install("tiny2", "public"));
  const OpenImage image = owner.open(install_inside(daemon, "tiny1", "a", 0755));
  for (const bool has_another_ticket : {false, true}) {
    if (has_another_ticket) other.open(install_inside(daemon, "answer", "b", 0755));
    for (const OpenImage* wanted : {&image, &hosts}) {
      CHECK(other.call({.op = Op::kOpenModule, .module = wanted->module}) == Status::kUnknownModule);
      CHECK(other.call(wanted->demand(wanted->entry)) == Status::kUnknownModule);
      CHECK(other.call({.op = Op::kReportMisaligned, .module = wanted->module}) == Status::kUnknownModule);
    }
  }
  CHECK(daemon.call({.op = Op::kOpenModule, .module = image.module}).status == Status::kUnknownModule);

  daemon.stop();
  daemon.start();
  Container again(daemon, 1);
  again.ticket = owner.ticket;
  CHECK(again.call(image.demand(image.entry)) == Status::kInImage);
}

TEST_CASE("a container has no say over the service" * doctest::skip(kLacksUsers)) {
  const Daemon daemon(Daemon::Kind::kSystem);
  Container container(daemon, 0);
  for (const Op op : {Op::kStop, Op::kWait, Op::kPrewarm})
    CHECK(container.call({.op = op}) == Status::kRefused);
  CHECK(container.client().call({.op = Op::kStatus}).payload.empty());
  const posix::Descriptor socket = posix::connect_to(daemon.place.socket);
  CHECK(container.client().call({.op = Op::kAdmit}, {}, socket.get()).status == Status::kRefused);
  const ActingAs user(61'001);
  CHECK(daemon.call({.op = Op::kAdmit}, {}, socket.get()).status == Status::kRefused);
}

TEST_CASE("not even root can write an image through the descriptor that it is given" *
          doctest::skip(kLacksUsers)) {
  for (const auto kind : {Daemon::Kind::kSystem, Daemon::Kind::kSystemWithoutView}) {
    const Daemon daemon(kind);
    const std::string path = daemon.install("tiny1", "program");
    for (const OpenImage& image : {daemon.open(path), Container(daemon, 1).open(path)}) {
      const posix::Descriptor reopened(open(image.file.proc_path().c_str(), O_RDWR));
      CHECK(write(reopened.get(), "x", 1) < 0);
      CHECK(ftruncate(reopened.get(), 0) < 0);
      CHECK(mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED, reopened.get(), 0) == MAP_FAILED);
    }
  }
}

TEST_CASE("a container that fills its share evicts only its own modules" * doctest::skip(kLacksUsers)) {
  const Daemon daemon(Daemon::Kind::kSystem, "cache_size = 4M\ncontainer_cache_size = 1M\n");
  Container modest(daemon, 1);
  Container greedy(daemon, 2);
  const OpenImage image = modest.open(install_inside(daemon, "tiny1", "a", 0755));
  const std::string path = install_inside(daemon, "tiny2", "b", 0755);
  for (int count = 0; count < 40; ++count) {
    write_file(path, read_file(guest_path("tiny2")) + std::string(200'000 + count, 'x'));
    greedy.open(path);
  }
  CHECK(cache::total_bytes(cache::list_holdings(cache::list_stores(daemon.place.root, true))) < 1200 << 10);
  CHECK(modest.call(image.demand(image.entry)) == Status::kInImage);
}

}  // namespace
}  // namespace transom::test
