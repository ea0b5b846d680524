#include "tests/bench/front_end.h"

#include <doctest/doctest.h>

#include <cstdlib>
#include <memory>
#include <random>

namespace transom::bench {
namespace {

constexpr std::array<uint32_t, 1> kJump = {0x1400'0000}, kCall = {0x9400'0000},
                                  kCompareAndBranch = {0xb400'0000}, kIndirectJump = {0xd61f'0000},
                                  kReturn = {0xd65f'03c0};
constexpr uint64_t kBase = 0x10'0000;

struct Core {
  // Most of it is never touched.
  std::unique_ptr<FrontEndRecord, decltype(&std::free)> record = {
      static_cast<FrontEndRecord*>(std::calloc(1, sizeof(FrontEndRecord))), &std::free};
  FrontEnd front_end{*record};
  FrontEndRecord::Events& events = record->events;

  void run(uint64_t offset, std::span<const uint32_t> words) { front_end.execute({kBase + offset, words}); }

  // Leaves the events of the rounds that follow a warm-up.
  void warm_then_run(int rounds, const auto& round) {
    for (int i = 0; i < 100; ++i) round();
    events = {};
    for (int i = 0; i < rounds; ++i) round();
  }
};

TEST_CASE("a loop misses once it outgrows 64 KiB, 48 pages or 6,144 taken branches") {
  const auto events_of = [](uint64_t count, uint64_t step) {
    Core core;
    core.warm_then_run(1, [&] {
      for (uint64_t i = 0; i < count; ++i) core.run(i * step, kJump);
    });
    return core.events;
  };
  CHECK(events_of(1024, 64).cache_misses == 0);
  CHECK(events_of(1280, 64).cache_misses == 1280);
  CHECK(events_of(48, 4096).tlb_misses == 0);
  CHECK(events_of(49, 4096).tlb_misses == 49);
  CHECK(events_of(6144, 12).target_misses == 0);
  CHECK(events_of(8192, 12).target_misses == 8192);
}

TEST_CASE("a pattern of branches is learnt, and chance is not") {
  std::mt19937 random(1);
  for (const bool by_chance : {false, true}) {
    Core core;
    unsigned turn = 0;
    core.warm_then_run(1000, [&] {
      const bool taken = (by_chance ? random() : ++turn) % 2;
      core.run(0, kCompareAndBranch);
      core.run(taken ? 64 : 4, kCompareAndBranch);
      core.run(128, kIndirectJump);
      core.run(taken ? 256 : 512, kJump);
    });
    for (const uint64_t wrong : {core.events.wrong_conditions, core.events.wrong_targets}) {
      CHECK(wrong >= (by_chance ? 400 : 0));
      CHECK(wrong <= (by_chance ? 600 : 0));
    }
  }
}

TEST_CASE("returns are foreseen for sixteen calls") {
  for (const uint64_t depth : {16, 20}) {
    Core core;
    for (uint64_t i = 0; i < depth; ++i) core.run(64 * i, kCall);
    core.run(64 * depth, kReturn);
    for (uint64_t i = depth; i-- > 0;) core.run(64 * i + 4, kReturn);
    CHECK(core.events.wrong_returns == depth - 16);
  }
}

TEST_CASE("a window holds the instructions in the order of their execution") {
  Core core;
  for (uint32_t word = 1; word <= 2 * FrontEnd::kWindowPeriod; ++word) core.run(0, {&word, 1});
  const std::span windows = core.record->begun();
  REQUIRE(windows.size() == 2);
  CHECK(windows[0].back() - windows[0].front() == FrontEndRecord::kWindowLength - 1);
  CHECK(windows[1].front() - windows[0].front() == FrontEnd::kWindowPeriod);
}

}  // namespace
}  // namespace transom::bench
