#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>

namespace transom::isa {

// SplitMix64. Recorded digests need the same numbers on every host, which the standard distributions do not
// promise. For the same reason, never draw twice among the arguments of one call.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t bits() {
    uint64_t value = state_ += 0x9e37'79b9'7f4a'7c15;
    value = (value ^ value >> 30) * 0xbf58'476d'1ce4'e5b9;
    value = (value ^ value >> 27) * 0x94d0'49bb'1331'11eb;
    return value ^ value >> 31;
  }
  uint32_t below(uint64_t limit) { return (bits() >> 32) * limit >> 32; }
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool one_in(uint32_t times) { return below(times) == 0; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  const auto& pick_from(const auto& choices) { return choices[below(std::size(choices))]; }

 private:
  uint64_t state_;
};

inline uint64_t mix(uint64_t a, uint64_t b) { return Random(Random(a).bits() ^ b).bits(); }

}  // namespace transom::isa
