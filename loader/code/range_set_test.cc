#include "loader/code/range_set.h"

#include <doctest/doctest.h>

#include <random>

#include "loader/code/test_process.h"

namespace transom::code {
namespace {

TEST_CASE_FIXTURE(TestProcess, "a set of ranges agrees with a set of bits") {
  std::mt19937 random(1);
  RangeSet set;
  uint64_t bits = 0;
  for (int round = 0; round < 5000; ++round) {
    const uint64_t begin = random() % 52;
    const Range range = {begin, begin + 1 + (random() % 10)};
    const uint64_t mask = (uint64_t{1} << range.end) - (uint64_t{1} << range.begin);
    REQUIRE(set.overlaps(range) == ((bits & mask) != 0));
    REQUIRE(set.contains(range) == ((bits & mask) == mask));
    const bool adds = random() % 2 == 0;
    adds ? set.add(range) : set.remove(range);
    bits = adds ? bits | mask : bits & ~mask;
  }
  set.reset();
}

}  // namespace
}  // namespace transom::code
