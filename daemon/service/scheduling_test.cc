#include <doctest/doctest.h>

#include <latch>

#include "daemon/service/background.h"
#include "daemon/service/demand_pool.h"

namespace transom::service {
namespace {

constexpr auto kNeverQuiet = std::chrono::hours(1);

Background::Task counting_task(std::atomic<int>& runs, std::string name = {}) {
  return {.run = [&](const ShouldStop&) { return ++runs > 0; }, .name = std::move(name)};
}

void drain(Background& background) {
  std::latch drained(1);
  background.drain([&] { drained.count_down(); });
  drained.wait();
  background.tick();  // until the task's thread has let go of the latch
}

TEST_CASE("a user whose jobs are stuck holds only their share of threads") {
  std::latch release(1);
  std::latch others_done(10);
  std::latch all_done(100);
  std::atomic<int> started = 0;
  DemandPool pool(2);
  for (int job = 0; job < 100; ++job) {
    pool.submit(1, [&] {
      ++started;
      release.wait();
      all_done.count_down();
    });
  }
  for (int job = 0; job < 10; ++job) pool.submit(2, [&] { others_done.count_down(); });
  others_done.wait();
  CHECK(started <= 2);
  release.count_down();
  all_done.wait();
}

TEST_CASE("background work waits for quiet, unless somebody waits for it") {
  std::atomic<int> runs = 0;
  Background background(2, kNeverQuiet);
  for (const char* name : {"a", "b", "a"}) background.submit(counting_task(runs, name));
  background.tick();
  CHECK(background.size() == 2);

  std::latch urgent_done(1);
  background.submit({.run = [&](const ShouldStop&) { return urgent_done.count_down(), true; }, .urgent = true});
  urgent_done.wait();
  CHECK(runs == 0);
  drain(background);
  CHECK(runs == 2);
}

TEST_CASE("only optional tasks are dropped from a long queue") {
  constexpr int kTasks = 3000;
  std::atomic<int> runs = 0;
  std::atomic<int> optional_runs = 0;
  Background background(2, kNeverQuiet);
  for (int index = 0; index < kTasks; ++index) {
    background.submit(counting_task(runs, std::to_string(index)));
    Background::Task optional = counting_task(optional_runs);
    optional.optional = true;
    background.submit(std::move(optional));
  }
  drain(background);
  CHECK(runs == kTasks);
  CHECK(optional_runs == 1024);
}

TEST_CASE("a task that works or waits for its time shows progress, and one that is stuck does not") {
  std::latch working(1);
  std::latch release(1);
  uint64_t steps = 0;
  Background background(1, kNeverQuiet);
  std::atomic<int> runs = 0;
  background.submit(counting_task(runs));
  background.tick();
  CHECK(background.progress() == 1);
  background.submit({.run =
                         [&](const ShouldStop& should_stop) {
                           const uint64_t before = background.progress();
                           for (int step = 0; step < 5; ++step) should_stop();
                           steps = background.progress() - before;
                           working.count_down();
                           release.wait();
                           return true;
                         },
                     .urgent = true});
  working.wait();
  CHECK(steps == 5);
  const uint64_t stuck_at = background.progress();
  background.tick();
  CHECK(background.progress() == stuck_at);
  release.count_down();
}

TEST_CASE("overdue work runs although guests never fall quiet") {
  std::latch done(1);
  bool stopped = true;
  Background background(1, kNeverQuiet, {});
  background.submit({.run = [&](const ShouldStop& should_stop) {
    stopped = should_stop();
    done.count_down();
    return true;
  }});
  done.wait();
  CHECK(!stopped);
}

TEST_CASE("an idle task starts again at full priority for a waiter") {
  std::latch started(1);
  std::atomic<int> runs = 0;
  Background background(1, {});
  background.submit({.run = [&](const ShouldStop& should_stop) {
    if (++runs > 1) return !should_stop();
    started.count_down();
    while (!should_stop()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return false;
  }});
  started.wait();
  drain(background);
  CHECK(runs == 2);
}

}  // namespace
}  // namespace transom::service
