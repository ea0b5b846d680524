#include "daemon/service/server.h"

#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/socket.h>

#include <atomic>
#include <thread>

#include "daemon/posix/files.h"
#include "daemon/posix/socket.h"
#include "daemon/service/client.h"
#include "tests/support/mutation.h"
#include "tests/support/process.h"

namespace transom::service {
namespace {

using abi::Status;

void send_header(const Client& client, const abi::Request& request, int descriptor = -1) {
  REQUIRE(posix::send_some(client.socket(), posix::bytes_of(request), descriptor) == sizeof request);
}

// A server that answers every request with its payload and its descriptor.
class Echo : Server::Handler {
 public:
  Echo(std::unique_ptr<IoQueue> queue, UserLimits limits, std::vector<posix::Descriptor> inherited = {})
      : server_(std::move(queue), *this, limits) {
    server_.listen(posix::listen_at(folder_ / "socket"));
    server_.on_carrier([this](const posix::Descriptor& socket) { kept_.emplace_back(dup(socket.get())); });
    for (posix::Descriptor& socket : inherited) server_.welcome(std::move(socket));
    loop_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) server_.step(std::chrono::milliseconds(5));
    });
  }

  [[nodiscard]] Client connect() const { return Client(posix::connect_to(folder_ / "socket")); }

  // Ends the loop, and gives copies of the connections that the server wanted kept.
  std::vector<posix::Descriptor> stop() {
    loop_ = {};
    return std::move(kept_);
  }

  // A client that has begun a request. The server reads it before it reads any later connection.
  [[nodiscard]] Client stall(uint32_t payload_size) const {
    Client client = connect();
    REQUIRE(client.call({}).status == Status::kDone);
    send_header(client, {.payload_size = payload_size});
    return client;
  }

 private:
  void handle(std::shared_ptr<Incoming> incoming, Respond respond) override {
    respond({Status::kDone, incoming->payload, std::move(incoming->descriptor)});
  }
  void discard(std::shared_ptr<Incoming>, std::function<void()> done) override { done(); }

  test::ScratchFolder folder_;
  std::vector<posix::Descriptor> kept_;
  Server server_;
  std::jthread loop_;
};

void with_each_queue(UserLimits limits, const std::function<void(Echo&)>& body) {
  for (const auto make : {IoQueue::on_poll, IoQueue::on_io_uring}) {
    if (auto queue = make()) {
      Echo echo(std::move(queue), limits);
      body(echo);
    }
  }
}

TEST_CASE("a lasting connection is kept, and the next server serves it") {
  std::optional<Echo> echo(std::in_place, IoQueue::on_poll(), UserLimits{});
  const Client first = echo->connect();
  const auto pass = [&](uint64_t purpose) {
    std::array<int, 2> pair = {};
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()) == 0);
    send_header(first, {.op = abi::Op::kConnect, .address = purpose}, posix::Descriptor(pair[1]).get());
    return Client(posix::Descriptor(pair[0]));
  };
  const Client ordinary = pass(0);
  Client carrier = pass(abi::kLasting);
  REQUIRE(carrier.call({}).status == Status::kDone);
  std::vector<posix::Descriptor> kept = echo->stop();
  REQUIRE(kept.size() == 1);
  echo.emplace(IoQueue::on_poll(), UserLimits{}, std::move(kept));
  CHECK(carrier.call({}).status == Status::kDone);
}

TEST_CASE("stalled readers and writers hold up nobody") {
  with_each_queue({}, [](Echo& echo) {
    std::vector<uint8_t> big(abi::kMaxRequestPayload);
    for (size_t index = 0; index < big.size(); ++index) big[index] = index % 251;
    std::vector<Client> stalled;
    for (int count = 0; count < 300; ++count)
      send_header(stalled.emplace_back(echo.connect()), {.payload_size = 10});
    Client deaf = echo.connect();
    send_header(deaf, {.payload_size = abi::kMaxRequestPayload});
    posix::write_all(deaf.socket(), big);

    CHECK(echo.connect().call({}, big).payload == big);
    CHECK(deaf.receive().payload == big);
  });
}

TEST_CASE("each limit is refused by name, and passes when the user lets go") {
  with_each_queue({.connections = 4, .requests = 2, .buffered_bytes = 1000}, [](Echo& echo) {
    const Client idle = echo.connect();
    Client oversized = echo.connect();
    send_header(oversized, {.payload_size = abi::kMaxRequestPayload + 1});
    CHECK(oversized.receive().text() == "the request is larger than 1 MiB");

    std::vector<Client> stalled;
    stalled.push_back(echo.stall(900));
    CHECK(echo.connect().call({}, std::vector<uint8_t>(200)).text() == "too many bytes from this user at once");
    stalled.push_back(echo.stall(1));
    const Response response = echo.connect().call({});
    CHECK(response.text() == "too many requests from this user at once");
    CHECK(response.status == Status::kBusy);
    stalled.push_back(echo.connect());
    CHECK(echo.connect().call({}).text() == "too many connections from this user");

    stalled.clear();
    while (echo.connect().call({}, std::vector<uint8_t>(900)).failed()) continue;
  });
}

TEST_CASE("fuzz: whatever a stream holds, the server answers or hangs up, and serves the next") {
  with_each_queue({.requests = 4, .buffered_bytes = 4096}, [](Echo& echo) {
    const std::array<abi::Request, 3> stream = {{{.payload_size = 80}, {.abi = 1}, {.op = abi::Op::kConnect}}};
    const posix::Descriptor file = posix::open_file("/", O_RDONLY);
    test::Mutator mutator;
    for (size_t round = 0; round < mutator.rounds(2000); ++round) {
      Client client = echo.connect();
      posix::send_some(client.socket(), mutator.mutate(posix::bytes_of(stream)),
                       round % 2 == 0 ? file.get() : -1);
      shutdown(client.socket().get(), SHUT_WR);
      client.await_close();
    }
    CHECK(echo.connect().call({}, std::vector<uint8_t>(4096)).status == Status::kDone);
  });
}

TEST_CASE("descriptors travel both ways, also to a client that is slow to read") {
  with_each_queue({}, [](Echo& echo) {
    const posix::Descriptor file = posix::open_file("/", O_RDONLY);
    Client client = echo.connect();
    // These replies overfill the socket, so some of them have to wait.
    constexpr int kRequests = 8;
    const std::vector<uint8_t> payload(200'000, 7);
    const std::jthread writer([&] {
      for (int count = 0; count < kRequests; ++count) {
        send_header(client, {.payload_size = static_cast<uint32_t>(payload.size())}, file.get());
        posix::write_all(client.socket(), payload);
      }
    });
    for (int count = 0; count < kRequests; ++count) {
      REQUIRE(echo.connect().call({}).status == Status::kDone);
      const Response response = client.receive();
      CHECK(response.payload == payload);
      CHECK(posix::same_file(posix::status_of(response.descriptor), posix::status_of(file)));
    }
  });
}

TEST_CASE("a client cannot make the server collect descriptors of processes") {
  constexpr int kPassPidDescriptors = 76;  // SO_PASSPIDFD
  std::array<int, 2> pair = {};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()) == 0);
  const posix::Descriptor sender(pair[0]);
  const posix::Descriptor receiver(pair[1]);
  const int on = 1;
  setsockopt(receiver.get(), SOL_SOCKET, kPassPidDescriptors, &on, sizeof on);
  const size_t open = posix::list_directory("/proc/self/fd").size();
  std::array<uint8_t, 1> byte = {};
  posix::Descriptor received;
  REQUIRE(posix::send_some(sender, byte, -1) == 1);
  REQUIRE(posix::receive_some(receiver, byte, received) == 1);
  CHECK(!received);
  CHECK(posix::list_directory("/proc/self/fd").size() == open);
}

TEST_CASE("a connection can carry new ones") {
  with_each_queue({}, [](Echo& echo) {
    Client carrier = echo.connect();
    std::array<int, 2> pair = {};
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair.data()) == 0);
    REQUIRE(fcntl(pair[1], F_SETFL, O_NONBLOCK) == 0);
    Client carried{posix::Descriptor(pair[0])};
    send_header(carrier, {.op = abi::Op::kConnect}, posix::Descriptor(pair[1]).get());
    CHECK(carried.call({}, std::vector<uint8_t>{7}).payload == std::vector<uint8_t>{7});
    CHECK(carrier.call({}, std::vector<uint8_t>{8}).payload == std::vector<uint8_t>{8});

    REQUIRE(pipe(pair.data()) == 0);
    const posix::Descriptor reader(pair[0]);
    const posix::Descriptor writer(pair[1]);
    CHECK(carrier.call({.op = abi::Op::kConnect}, {}, reader.get()).status == Status::kRefused);
  });
}

}  // namespace
}  // namespace transom::service
