#include "daemon/service/io_queue.h"

#include <liburing.h>
#include <poll.h>

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <utility>

namespace transom::service {
namespace {

using Operation = IoQueue::Operation;

// A message moves once its socket is ready, and never waits: a client may share the open file and clear
// O_NONBLOCK, and some kernels lose the descriptor of a message that the ring has to try again.
constexpr int kReceiveFlags = MSG_CMSG_CLOEXEC | MSG_DONTWAIT;
constexpr int kSendFlags = MSG_NOSIGNAL | MSG_DONTWAIT;

int16_t events_of(const Operation& operation) { return operation.kind == Operation::kSend ? POLLOUT : POLLIN; }
bool is_transient(int result) { return result == -EAGAIN || result == -EINTR; }

class RingQueue final : public IoQueue {
 public:
  explicit RingQueue(const io_uring& ring) : ring_(ring) {}
  RingQueue(const RingQueue&) = delete;
  RingQueue& operator=(const RingQueue&) = delete;

  // Closing the ring would not wait until the kernel has let go of the messages.
  ~RingQueue() override {
    for (auto& [descriptor, pending] : pending_) {
      pending.is_cancelled = true;
      unsubmitted_.push_back({.descriptor = descriptor, .is_cancellation = true});
    }
    while (!pending_.empty()) wait(std::chrono::seconds(1));
    io_uring_queue_exit(&ring_);
  }

  void start(Operation operation) override {
    pending_.emplace(operation.descriptor, Pending{operation});
    unsubmitted_.push_back({operation.descriptor});
  }

  std::vector<Completion> wait(std::chrono::milliseconds timeout) override {
    for (; !unsubmitted_.empty() && io_uring_sq_space_left(&ring_) >= 2; unsubmitted_.pop_front()) {
      prepare(unsubmitted_.front());
    }
    const int64_t milliseconds = unsubmitted_.empty() ? timeout.count() : 0;
    __kernel_timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1'000'000};
    io_uring_cqe* entry = nullptr;
    io_uring_submit_and_wait_timeout(&ring_, &entry, 1, &limit, nullptr);
    std::vector<Completion> completions;
    for (; io_uring_peek_cqe(&ring_, &entry) == 0; io_uring_cqe_seen(&ring_, entry)) {
      const uint64_t tag = io_uring_cqe_get_data64(entry);
      if (tag != kCancellationTag) advance(static_cast<int>(tag), entry->res, completions);
    }
    return completions;
  }

 private:
  // Every other entry is tagged with its descriptor.
  static constexpr uint64_t kCancellationTag = uint64_t{1} << 32;

  struct Pending {
    Operation operation;
    bool is_cancelled = false;
  };

  struct Submission {
    int descriptor;
    bool is_cancellation = false;
  };

  // Takes one entry or two, which give one completion.
  void prepare(Submission submission) {
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    if (submission.is_cancellation) {
      io_uring_prep_cancel64(entry, submission.descriptor, 0);
      return io_uring_sqe_set_data64(entry, kCancellationTag);
    }
    const Operation& operation = pending_.at(submission.descriptor).operation;
    const auto& [kind, descriptor, message] = operation;
    io_uring_prep_poll_add(entry, descriptor, events_of(operation));
    io_uring_sqe_set_data64(entry, descriptor);
    if (kind == Operation::kAwaitInput) return;
    io_uring_sqe_set_flags(entry, IOSQE_IO_LINK | IOSQE_CQE_SKIP_SUCCESS);
    entry = io_uring_get_sqe(&ring_);
    if (kind == Operation::kAccept) io_uring_prep_accept(entry, descriptor, nullptr, nullptr, SOCK_CLOEXEC);
    if (kind == Operation::kReceive) io_uring_prep_recvmsg(entry, descriptor, message, kReceiveFlags);
    if (kind == Operation::kSend) io_uring_prep_sendmsg(entry, descriptor, message, kSendFlags);
    io_uring_sqe_set_data64(entry, descriptor);
  }

  void advance(int descriptor, int result, std::vector<Completion>& completions) {
    if (is_transient(result) && !pending_.at(descriptor).is_cancelled)
      return unsubmitted_.push_back({descriptor});
    completions.push_back({descriptor, is_transient(result) ? -ECANCELED : result});
    pending_.erase(descriptor);
  }

  io_uring ring_;
  std::unordered_map<int, Pending> pending_;
  std::deque<Submission> unsubmitted_;
};

class PollQueue final : public IoQueue {
 public:
  void start(Operation operation) override { pending_.push_back(operation); }

  std::vector<Completion> wait(std::chrono::milliseconds timeout) override {
    std::vector<pollfd> polled;
    for (const Operation& operation : pending_)
      polled.push_back({operation.descriptor, events_of(operation), 0});
    poll(polled.data(), polled.size(), static_cast<int>(timeout.count()));
    std::vector<Completion> completions;
    for (auto event = polled.begin(); const Operation& operation : std::exchange(pending_, {})) {
      const int result = event++->revents != 0 ? attempt(operation) : -EAGAIN;
      is_transient(result) ? start(operation) : completions.push_back({operation.descriptor, result});
    }
    return completions;
  }

 private:
  static int attempt(const Operation& operation) {
    const auto& [kind, descriptor, message] = operation;
    ssize_t result = 0;
    if (kind == Operation::kAccept) result = accept4(descriptor, nullptr, nullptr, SOCK_CLOEXEC);
    if (kind == Operation::kReceive) result = recvmsg(descriptor, message, kReceiveFlags);
    if (kind == Operation::kSend) result = sendmsg(descriptor, message, kSendFlags);
    return result < 0 ? -errno : static_cast<int>(result);
  }

  std::vector<Operation> pending_;
};

}  // namespace

std::unique_ptr<IoQueue> IoQueue::on_io_uring() {
  constexpr unsigned kEntries = 256;
  // No completion may be dropped, and neither a timeout nor a linked poll may appear as one: Linux 5.17.
  constexpr unsigned kNeeded = IORING_FEAT_NODROP | IORING_FEAT_EXT_ARG | IORING_FEAT_CQE_SKIP;
  io_uring ring = {};
  if (io_uring_queue_init(kEntries, &ring, 0) != 0) return nullptr;
  auto queue = std::make_unique<RingQueue>(ring);
  return (ring.features & kNeeded) == kNeeded ? std::move(queue) : nullptr;
}

std::unique_ptr<IoQueue> IoQueue::on_poll() { return std::make_unique<PollQueue>(); }

}  // namespace transom::service
