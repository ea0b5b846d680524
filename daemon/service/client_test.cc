#include "daemon/service/client.h"

#include <doctest/doctest.h>
#include <sys/socket.h>

#include <thread>

#include "daemon/posix/files.h"
#include "daemon/service/server.h"

namespace transom::service {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kForProgress = 5;

std::pair<posix::Descriptor, posix::Descriptor> socket_pair() {
  std::array<int, 2> ends = {};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  return {posix::Descriptor(ends[0]), posix::Descriptor(ends[1])};
}

// Ends its work after being asked about it `length` times, and reports progress the first `fruitful` times.
class SlowDaemon : Server::Handler {
 public:
  SlowDaemon(posix::Descriptor socket, uint64_t length, uint64_t fruitful)
      : length_(length), fruitful_(fruitful), server_(IoQueue::on_poll(), *this) {
    server_.welcome(std::move(socket));
    loop_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested()) server_.step(5ms);
    });
  }

 private:
  void handle(std::shared_ptr<Incoming> incoming, Respond respond) override {
    if (incoming->request.op != abi::Op::kStatus) {
      finish_ = std::move(respond);
      return;
    }
    if (finish_ && ++questions_ >= length_) std::exchange(finish_, nullptr)({});
    const Report report = {.counters = {}, .progress = std::min(questions_, fruitful_)};
    const auto bytes = posix::bytes_of(report);
    respond({abi::Status::kDone, {bytes.begin(), bytes.end()}});
  }
  void discard(std::shared_ptr<Incoming>, std::function<void()> done) override { done(); }

  uint64_t length_;
  uint64_t fruitful_;
  uint64_t questions_ = 0;
  Respond finish_;
  Server server_;
  std::jthread loop_;
};

TEST_CASE("a daemon that never answers is given up on") {
  for (const abi::Op op : {abi::Op::kStatus, abi::Op::kStop, abi::Op::kWait, abi::Op::kPrewarm}) {
    auto [near, far] = socket_pair();
    Client client(std::move(near), {.interval = 1ms, .for_answer = 3});
    CHECK_THROWS_WITH_AS(client.call({.op = op}), doctest::Contains("has not answered"), Unresponsive);
  }
}

TEST_CASE("long work is waited for while it makes progress, and no longer") {
  constexpr uint64_t kLength = uint64_t{20} * kForProgress;
  for (const abi::Op op : {abi::Op::kWait, abi::Op::kPrewarm}) {
    for (const uint64_t fruitful : {kLength, kLength / 2}) {
      auto [near, far] = socket_pair();
      const SlowDaemon daemon(std::move(far), kLength, fruitful);
      Client client(std::move(near), {.interval = 1ms, .for_answer = 100'000, .for_progress = kForProgress});
      if (fruitful == kLength) {
        CHECK(client.call({.op = op}).status == abi::Status::kDone);
      } else {
        CHECK_THROWS_WITH_AS(client.call({.op = op}), doctest::Contains("has made no progress"), Unresponsive);
      }
    }
  }
}

}  // namespace
}  // namespace transom::service
