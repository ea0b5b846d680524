// The threads that do what a guest is waiting for. Background work never takes one of them.
//
// One user may occupy `workers` threads, and there are several times as many in all, started when needed. So a
// user whose jobs are endless, or stuck on a file system, leaves threads for the others, who take turns.
#pragma once

#include <sys/types.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace transom::service {

class DemandPool {
 public:
  explicit DemandPool(unsigned workers) : workers_(workers) {}
  // Finishes the jobs that have started and drops the rest.
  ~DemandPool();

  // The job must not throw.
  void submit(uid_t user, std::function<void()> job);
  // Jobs waiting or running.
  [[nodiscard]] size_t size() const;

 private:
  struct Queue {
    std::deque<std::function<void()>> waiting;
    unsigned active = 0;  // running, or ready to
  };

  void promote(uid_t user);
  void work();

  const unsigned workers_;
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::map<uid_t, Queue> queues_;
  std::deque<std::pair<uid_t, std::function<void()>>> ready_;
  size_t size_ = 0;
  size_t running_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace transom::service
