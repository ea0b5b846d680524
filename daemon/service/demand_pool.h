// The threads that do what a guest is waiting for. Background work never takes one of them.
//
// One party may occupy `workers` threads, and there are several times as many in all, started when needed. So a
// party whose jobs are endless, or stuck on a file system, leaves threads for the others, who take turns.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "daemon/cache/party.h"

namespace transom::service {

class DemandPool {
 public:
  explicit DemandPool(unsigned workers) : workers_(workers) {}
  // Finishes the jobs that have started and drops the rest.
  ~DemandPool();

  // The job must not throw.
  void submit(cache::Party party, std::function<void()> job);
  // Jobs waiting or running.
  [[nodiscard]] size_t size() const;

 private:
  struct Queue {
    std::deque<std::function<void()>> waiting;
    unsigned active = 0;  // running, or ready to
  };

  void promote(cache::Party party);
  void work();

  const unsigned workers_;
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::map<cache::Party, Queue> queues_;
  std::deque<std::pair<cache::Party, std::function<void()>>> ready_;
  size_t size_ = 0;
  size_t running_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace transom::service
