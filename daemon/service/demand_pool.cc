#include "daemon/service/demand_pool.h"

#include <utility>

namespace transom::service {
namespace {

constexpr size_t kBusyUsers = 8;

}  // namespace

DemandPool::~DemandPool() {
  const std::scoped_lock lock(mutex_);
  stopping_ = true;
  wake_.notify_all();
}

void DemandPool::submit(cache::Party party, std::function<void()> job) {
  const std::scoped_lock lock(mutex_);
  ++size_;
  queues_[party].waiting.push_back(std::move(job));
  promote(party);
  if (threads_.size() < std::min(running_ + ready_.size(), kBusyUsers * workers_)) {
    try {
      threads_.emplace_back([this] { work(); });
    } catch (const std::system_error&) {
      if (threads_.empty()) throw;  // otherwise the job waits for one of those
    }
  }
  wake_.notify_one();
}

size_t DemandPool::size() const {
  const std::scoped_lock lock(mutex_);
  return size_;
}

void DemandPool::promote(cache::Party party) {
  Queue& queue = queues_[party];
  if (!queue.waiting.empty() && queue.active < workers_) {
    ++queue.active;
    ready_.emplace_back(party, std::move(queue.waiting.front()));
    queue.waiting.pop_front();
  }
  if (queue.active == 0) queues_.erase(party);
}

void DemandPool::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [&] { return stopping_ || !ready_.empty(); });
    if (stopping_) return;
    auto [party, job] = std::move(ready_.front());
    ready_.pop_front();
    ++running_;
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
    --running_;
    --size_;
    --queues_[party].active;
    promote(party);
  }
}

}  // namespace transom::service
