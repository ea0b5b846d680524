#include "tests/bench/front_end.h"

namespace transom::bench {
namespace {

constexpr uint64_t kLineSize = 64;
constexpr uint64_t kPageSize = 4096;

enum class Branch { kNone, kJump, kCall, kConditional, kIndirectJump, kIndirectCall, kReturn };

Branch branch_of(uint32_t word) {
  if ((word & 0x7c00'0000) == 0x1400'0000) return word >> 31 ? Branch::kCall : Branch::kJump;
  if ((word & 0xff00'0000) == 0x5400'0000 || (word & 0x7c00'0000) == 0x3400'0000) return Branch::kConditional;
  if ((word & 0xfe00'0000) != 0xd600'0000) return Branch::kNone;
  switch (word >> 21 & 3) {
    case 0: return Branch::kIndirectJump;
    case 1: return Branch::kIndirectCall;
    default: return Branch::kReturn;
  }
}

uint64_t hash(uint64_t value, int bits) { return value * 0x9e37'79b9'7f4a'7c15 >> (64 - bits); }

uint64_t increment(uint64_t& shared) { return __atomic_fetch_add(&shared, 1, __ATOMIC_RELAXED); }

}  // namespace

void FrontEnd::execute(const PlacedBlock& block) {
  if (!last_.words.empty()) follow_branch(block.address);
  last_ = block;
  for (uint64_t line = block.address / kLineSize; line * kLineSize < block.end(); ++line) {
    if (lines_.misses(line)) increment(record_.events.cache_misses);
  }
  // QEMU ends a block at the end of a page.
  if (pages_.misses(block.address / kPageSize)) increment(record_.events.tlb_misses);
  sample(block.words);
}

void FrontEnd::follow_branch(uint64_t next) {
  const Branch branch = branch_of(last_.words.back());
  if (branch == Branch::kNone) return;
  FrontEndRecord::Events& events = record_.events;
  const uint64_t site = last_.end() / 4;
  const bool taken = next != last_.end();
  if (taken && taken_branches_.misses(site)) increment(events.target_misses);
  if (branch == Branch::kConditional && mispredicts_condition(site, taken)) increment(events.wrong_conditions);
  if ((branch == Branch::kIndirectJump || branch == Branch::kIndirectCall) && mispredicts_target(site, next))
    increment(events.wrong_targets);
  if (branch == Branch::kCall || branch == Branch::kIndirectCall)
    returns_[++depth_ % returns_.size()] = last_.end();
  if (branch == Branch::kReturn && returns_[depth_-- % returns_.size()] != next)
    increment(events.wrong_returns);
}

// A tournament between a counter for the site and one for the site with its history.
bool FrontEnd::mispredicts_condition(uint64_t site, bool taken) {
  SaturatingCounter& global = by_history_[(site ^ history_) % kCounters];
  SaturatingCounter& local = by_site_[site % kCounters];
  SaturatingCounter& choice = trusts_history_[site % kCounters];
  const bool is_wrong = (choice.is_high() ? global : local).is_high() != taken;
  if (global.is_high() != local.is_high()) choice.train(global.is_high() == taken);
  global.train(taken);
  local.train(taken);
  // Only taken branches enter the history, so that a check which never fires does not crowd it.
  if (taken) history_ = history_ << 2 ^ hash(site, 6);
  return is_wrong;
}

// By the site and the last three targets.
bool FrontEnd::mispredicts_target(uint64_t site, uint64_t target) {
  uint64_t& guess = targets_[hash(site ^ path_ << 40, 24) % targets_.size()];
  const bool is_wrong = guess != target;
  guess = target;
  path_ = (path_ << 6 ^ hash(target, 6)) & 0x3'ffff;
  return is_wrong;
}

void FrontEnd::sample(std::span<const uint32_t> words) {
  until_window_ -= std::ssize(words);
  if (until_window_ < 0) {
    until_window_ += kWindowPeriod;
    const uint64_t index = increment(record_.windows_begun);
    if (index < record_.windows.size()) unfilled_ = record_.windows[index];
  }
  const size_t count = std::min(words.size(), unfilled_.size());
  std::copy_n(words.begin(), count, unfilled_.begin());
  unfilled_ = unfilled_.subspan(count);
}

}  // namespace transom::bench
