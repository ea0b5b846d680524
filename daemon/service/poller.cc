#include "daemon/service/poller.h"

#include <liburing.h>
#include <poll.h>

#include <stdexcept>

namespace transom::service {
namespace {

class RingPoller final : public Poller {
 public:
  explicit RingPoller(const io_uring& ring) : ring_(ring) {}
  RingPoller(const RingPoller&) = delete;
  RingPoller& operator=(const RingPoller&) = delete;
  ~RingPoller() override { io_uring_queue_exit(&ring_); }

  void watch(int descriptor, int16_t events) override { wanted_.push_back({descriptor, events, 0}); }

  std::vector<int> wait(std::chrono::milliseconds timeout) override {
    while (!wanted_.empty()) {
      io_uring_sqe* entry = io_uring_get_sqe(&ring_);
      if (entry == nullptr) break;
      io_uring_prep_poll_add(entry, wanted_.back().fd, wanted_.back().events);
      io_uring_sqe_set_data64(entry, wanted_.back().fd);
      wanted_.pop_back();
    }
    const int64_t milliseconds = wanted_.empty() ? timeout.count() : 0;
    __kernel_timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1'000'000};
    io_uring_cqe* completion = nullptr;
    io_uring_submit_and_wait_timeout(&ring_, &completion, 1, &limit, nullptr);
    std::vector<int> ready;
    while (io_uring_peek_cqe(&ring_, &completion) == 0) {
      ready.push_back(static_cast<int>(io_uring_cqe_get_data64(completion)));
      io_uring_cqe_seen(&ring_, completion);
    }
    return ready;
  }

 private:
  io_uring ring_;
  std::vector<pollfd> wanted_;  // not yet submitted
};

class PlainPoller final : public Poller {
 public:
  void watch(int descriptor, int16_t events) override { watched_.push_back({descriptor, events, 0}); }

  std::vector<int> wait(std::chrono::milliseconds timeout) override {
    std::vector<int> ready;
    if (poll(watched_.data(), watched_.size(), static_cast<int>(timeout.count())) <= 0) return ready;
    std::erase_if(watched_, [&](const pollfd& entry) {
      if (entry.revents != 0) ready.push_back(entry.fd);
      return entry.revents != 0;
    });
    return ready;
  }

 private:
  std::vector<pollfd> watched_;
};

}  // namespace

std::unique_ptr<Poller> Poller::on_io_uring() {
  constexpr unsigned kEntries = 256;
  // No completion may be dropped, and a timeout must not appear as one. Linux 5.11 has both.
  constexpr unsigned kNeeded = IORING_FEAT_NODROP | IORING_FEAT_EXT_ARG;
  io_uring ring = {};
  if (io_uring_queue_init(kEntries, &ring, 0) != 0) return nullptr;
  auto poller = std::make_unique<RingPoller>(ring);
  return (ring.features & kNeeded) == kNeeded ? std::move(poller) : nullptr;
}

std::unique_ptr<Poller> Poller::on_poll() { return std::make_unique<PlainPoller>(); }

}  // namespace transom::service
