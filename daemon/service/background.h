// Work that no guest is waiting for. A task starts once guests have been quiet for a while, runs at the lowest
// priority, and pauses when they speak again. While somebody waits for it, it starts at once and runs normally.
// So that endless demands cannot starve it, an overdue task no longer waits for quiet.
// Safe to call from many threads.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "daemon/cache/party.h"

namespace transom::service {

using Clock = std::chrono::steady_clock;
using ShouldStop = std::function<bool()>;

class Background {
 public:
  struct Task {
    // Returns false if it gave up because ShouldStop said so, and is then run again later. It must not throw.
    std::function<bool(const ShouldStop&)> run;
    cache::Party party = 0;
    // A task is dropped if one of the same name is waiting.
    std::string name = {};
    bool urgent = false;
    // So is an optional one, if its user has too many of those. They may hold something scarce.
    bool optional = false;
    Clock::time_point not_before = Clock::now();
  };

  explicit Background(unsigned workers, Clock::duration quiet_period = std::chrono::seconds(3),
                      Clock::duration overdue_after = std::chrono::minutes(5))
      : workers_(workers), quiet_period_(quiet_period), overdue_after_(overdue_after) {}
  ~Background() { stop(std::chrono::hours(1)); }

  void submit(Task task);
  void note_demand() { last_demand_ = Clock::now(); }
  // Makes every task urgent until none is left, and then calls `done`.
  void drain(std::function<void()> done);
  // Starts the tasks whose time has come. Call it often while size() is not zero.
  void tick();
  // Drops the queue, asks running tasks to give up, and gives them some time to.
  void stop(Clock::duration patience);

  // Tasks waiting or running.
  [[nodiscard]] size_t size() const;
  // A number that keeps changing unless every running task is stuck, or there is no work.
  [[nodiscard]] uint64_t progress() const { return progress_; }

 private:
  using Tasks = std::list<Task>;
  // One user's urgent tasks or other tasks, by not_before. If the first may not start, nor may the rest.
  using Lane = std::multimap<Clock::time_point, Task>;
  using Lanes = std::map<std::pair<cache::Party, bool>, Lane>;

  [[nodiscard]] bool is_quiet(Clock::duration period) const {
    return Clock::now() - last_demand_.load() >= period;
  }
  [[nodiscard]] bool is_overdue(const Task& task, Clock::time_point now) const {
    return now - task.not_before >= overdue_after_;
  }
  void enqueue(Task task);
  Task dequeue(Lanes::iterator lane);
  void advance();
  Lanes::iterator choose();
  void run(Tasks::iterator task, bool urgent);

  const unsigned workers_;
  const Clock::duration quiet_period_;
  const Clock::duration overdue_after_;
  std::atomic<Clock::time_point> last_demand_ = Clock::now();
  std::atomic<bool> draining_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<uint64_t> progress_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable ended_;
  Lanes waiting_;  // none is empty
  std::unordered_multiset<std::string> waiting_names_;
  std::unordered_map<cache::Party, size_t> waiting_optional_;
  Tasks running_;
  std::vector<std::function<void()>> waiters_;
};

}  // namespace transom::service
