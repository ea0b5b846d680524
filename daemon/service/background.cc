#include "daemon/service/background.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace transom::service {
namespace {

constexpr size_t kMaxOptionalPerUser = 1024;
constexpr auto kPause = std::chrono::milliseconds(100);
constexpr int kLowestPriority = 19;

}  // namespace

void Background::submit(Task task) {
  const std::scoped_lock lock(mutex_);
  if (!task.name.empty() && waiting_names_.contains(task.name)) return;
  if (task.optional && waiting_optional_[task.party] >= kMaxOptionalPerUser) return;
  enqueue(std::move(task));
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
  // Tasks that wait for their time are not stuck.
  if (running_.empty() && !waiting_.empty()) ++progress_;
  advance();
}

void Background::stop(Clock::duration patience) {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  ended_.wait_for(lock, patience, [&] { return running_.empty(); });
}

size_t Background::size() const {
  const std::scoped_lock lock(mutex_);
  return waiting_names_.size() + running_.size();
}

void Background::enqueue(Task task) {
  waiting_names_.insert(task.name);
  if (task.optional) ++waiting_optional_[task.party];
  Lane& lane = waiting_[{task.party, task.urgent}];
  const Clock::time_point due = task.not_before;
  lane.emplace(due, std::move(task));
}

Background::Task Background::dequeue(Lanes::iterator lane) {
  Task task = std::move(lane->second.extract(lane->second.begin()).mapped());
  if (lane->second.empty()) waiting_.erase(lane);
  waiting_names_.erase(waiting_names_.find(task.name));
  if (task.optional && --waiting_optional_[task.party] == 0) waiting_optional_.erase(task.party);
  return task;
}

void Background::advance() {
  if (stopping_) return;
  for (auto lane = choose(); lane != waiting_.end(); lane = choose()) {
    const auto task = running_.insert(running_.end(), dequeue(lane));
    try {
      // A thread for each task, since one that has lowered its priority cannot raise it again.
      std::thread([this, task, urgent = task->urgent || draining_] { run(task, urgent); }).detach();
    } catch (const std::system_error&) {
      enqueue(std::move(*task));
      running_.erase(task);
      return;  // until the next tick
    }
  }
  if (waiting_.empty() && running_.empty()) {
    draining_ = false;
    for (const auto& done : std::exchange(waiters_, {})) done();
  }
}

// Urgent tasks go first, and then those of the user who has the fewest running.
Background::Lanes::iterator Background::choose() {
  // Idle tasks may be paused, so they keep no urgent one out.
  const bool may_start_urgent = std::cmp_less(std::ranges::count(running_, true, &Task::urgent), workers_);
  const bool may_start_other = running_.size() < workers_;
  const bool is_idle_time = draining_ || is_quiet(quiet_period_);
  const auto first = [](Lanes::iterator lane) -> const Task& { return lane->second.begin()->second; };
  const auto rank = [&](const Task& task) {
    return std::tuple(!task.urgent, std::ranges::count(running_, task.party, &Task::party), task.not_before);
  };
  const Clock::time_point now = Clock::now();
  auto best = waiting_.end();
  for (auto lane = waiting_.begin(); lane != waiting_.end(); ++lane) {
    const Task& task = first(lane);
    if (!(task.urgent ? may_start_urgent : may_start_other) || task.not_before > now) continue;
    if (!task.urgent && !is_idle_time && !is_overdue(task, now)) continue;
    if (best == waiting_.end() || rank(task) < rank(first(best))) best = lane;
  }
  return best;
}

void Background::run(Tasks::iterator task, bool urgent) {
  if (!urgent) setpriority(PRIO_PROCESS, gettid(), kLowestPriority);
  const bool finished = task->run([&] {
    ++progress_;
    if (urgent) return stopping_.load();
    // A waiter should not be left to the lowest priority, so the task starts again for one.
    while (!stopping_ && !draining_ && !is_quiet(kPause) && !is_overdue(*task, Clock::now())) {
      std::this_thread::sleep_for(kPause);
      ++progress_;
    }
    return stopping_ || draining_;
  });
  const std::scoped_lock lock(mutex_);
  ++progress_;
  if (!finished) enqueue(std::move(*task));
  running_.erase(task);
  advance();
  ended_.notify_all();
}

}  // namespace transom::service
