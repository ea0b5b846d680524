// A model of a core's front end, with a Neoverse N1's sizes: what a count of instructions cannot see. It is
// played the executed blocks, counts misses and mispredictions, and keeps windows of the instructions for
// llvm-mca.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace transom::bench {

// What the cores of all processes add to. Starts as zeros.
struct FrontEndRecord {
  static constexpr size_t kWindowLength = 1000;
  static constexpr size_t kMaxWindows = 100'000;
  // Its last word is zero until it is full.
  using Window = std::array<uint32_t, kWindowLength>;

  struct Events {
    uint64_t cache_misses;
    uint64_t tlb_misses;
    uint64_t target_misses;
    uint64_t wrong_conditions;
    uint64_t wrong_targets;
    uint64_t wrong_returns;
  } events;
  uint64_t windows_begun;
  std::array<Window, kMaxWindows> windows;

  std::span<Window> begun() { return std::span(windows).first(std::min(windows_begun, kMaxWindows)); }
};

// AArch64 instructions, of which only the last may branch.
struct PlacedBlock {
  uint64_t address;
  std::span<const uint32_t> words;

  [[nodiscard]] uint64_t end() const { return address + words.size_bytes(); }
};

class FrontEnd {
 public:
  // Instructions from the start of one window to the next. A prime, so as not to keep step with a loop.
  static constexpr int64_t kWindowPeriod = 100'003;

  explicit FrontEnd(FrontEndRecord& record) : record_(record) {}

  void execute(const PlacedBlock& block);

 private:
  // Each set is kept in order of use.
  template <size_t kSets, size_t kWays>
  class Cache {
   public:
    bool misses(uint64_t tag) {
      auto& set = sets_[tag % kSets];
      const auto way = std::find(set.begin(), set.end() - 1, tag);
      const bool missed = *way != tag;
      std::copy_backward(set.begin(), way, way + 1);
      set[0] = tag;
      return missed;
    }

   private:
    std::array<std::array<uint64_t, kWays>, kSets> sets_ = {};
  };

  class SaturatingCounter {
   public:
    [[nodiscard]] bool is_high() const { return value_ > 1; }
    void train(bool up) { value_ = std::clamp(value_ + (up ? 1 : -1), 0, 3); }

   private:
    uint8_t value_ = 0;
  };

  void follow_branch(uint64_t next);
  bool mispredicts_condition(uint64_t site, bool taken);
  bool mispredicts_target(uint64_t site, uint64_t target);
  void sample(std::span<const uint32_t> words);

  FrontEndRecord& record_;
  PlacedBlock last_ = {};

  Cache<256, 4> lines_;
  Cache<1, 48> pages_;
  Cache<2048, 3> taken_branches_;

  static constexpr size_t kCounters = 1 << 16;
  std::array<SaturatingCounter, kCounters> by_history_, by_site_, trusts_history_;
  uint64_t history_ = 0;

  std::array<uint64_t, 1 << 11> targets_ = {};
  uint64_t path_ = 0;

  std::array<uint64_t, 16> returns_ = {};
  size_t depth_ = 0;

  int64_t until_window_ = kWindowPeriod / 2;
  std::span<uint32_t> unfilled_;
};

}  // namespace transom::bench
