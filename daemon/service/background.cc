#include "daemon/service/background.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace transom::service {
namespace {

constexpr size_t kMaxChoresPerUser = 1024;
constexpr auto kPause = std::chrono::milliseconds(100);
constexpr int kLowestPriority = 19;

}  // namespace

void Background::submit(Task task) {
  const std::scoped_lock lock(mutex_);
  if (!task.name.empty()) {
    if (std::ranges::find(waiting_, task.name, &Task::name) != waiting_.end()) return;
    if (std::cmp_greater_equal(std::ranges::count(waiting_, task.user, &Task::user), kMaxChoresPerUser)) return;
  }
  waiting_.push_back(std::move(task));
  advance();
}

void Background::drain(std::function<void()> done) {
  const std::scoped_lock lock(mutex_);
  waiters_.push_back(std::move(done));
  draining_ = true;
  advance();
}

void Background::tick() {
  const std::scoped_lock lock(mutex_);
  advance();
}

void Background::stop(Clock::duration patience) {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  ended_.wait_for(lock, patience, [&] { return running_.empty(); });
}

size_t Background::size() const {
  const std::scoped_lock lock(mutex_);
  return waiting_.size() + running_.size();
}

void Background::advance() {
  if (stopping_) return;
  for (auto task = choose(); task != waiting_.end(); task = choose()) {
    try {
      // A thread for each task, since one that has lowered its priority cannot raise it again.
      std::thread([this, task, urgent = task->urgent || draining_] { run(task, urgent); }).detach();
    } catch (const std::system_error&) {
      return;  // until the next tick
    }
    running_.splice(running_.end(), waiting_, task);
  }
  if (waiting_.empty() && running_.empty()) {
    draining_ = false;
    for (const auto& done : std::exchange(waiters_, {})) done();
  }
}

// Urgent tasks go first, and then those of the user who has the fewest running.
Background::Tasks::iterator Background::choose() {
  // Idle tasks may be paused, so they keep no urgent one out.
  const bool may_start_urgent = std::cmp_less(std::ranges::count(running_, true, &Task::urgent), workers_);
  const bool may_start_other = running_.size() < workers_;
  const bool is_idle_time = draining_ || is_quiet(quiet_period_);
  const auto rank = [&](const Task& task) {
    return std::pair(!task.urgent, std::ranges::count(running_, task.user, &Task::user));
  };
  const Clock::time_point now = Clock::now();
  auto best = waiting_.end();
  for (auto task = waiting_.begin(); task != waiting_.end(); ++task) {
    if (!(task->urgent ? may_start_urgent : may_start_other) || task->not_before > now) continue;
    if (!task->urgent && !is_idle_time && !is_overdue(*task, now)) continue;
    if (best == waiting_.end() || rank(*task) < rank(*best)) best = task;
  }
  return best;
}

void Background::run(Tasks::iterator task, bool urgent) {
  if (!urgent) setpriority(PRIO_PROCESS, gettid(), kLowestPriority);
  const bool finished = task->run([&] {
    if (urgent) return stopping_.load();
    // A waiter should not be left to the lowest priority, so the task starts again for one.
    while (!stopping_ && !draining_ && !is_quiet(kPause) && !is_overdue(*task, Clock::now())) {
      std::this_thread::sleep_for(kPause);
    }
    return stopping_ || draining_;
  });
  const std::scoped_lock lock(mutex_);
  if (finished) {
    running_.erase(task);
  } else {
    waiting_.splice(waiting_.begin(), running_, task);
  }
  advance();
  ended_.notify_all();
}

}  // namespace transom::service
