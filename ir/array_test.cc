#include "ir/array.h"

#include <doctest/doctest.h>

#include <numeric>
#include <vector>

namespace transom::ir {
namespace {

TEST_CASE_TEMPLATE("an array keeps its elements as it grows", Numbers, Array<int>, Scratch<int>) {
  std::vector<int> expected(5000);
  std::iota(expected.begin(), expected.end(), 0);
  Numbers numbers;
  numbers.push_back(0);
  while (numbers.size() < expected.size()) ++numbers.push_back(numbers.back());
  CHECK(std::ranges::equal(numbers, expected));
}

TEST_CASE("reserved room keeps the elements in place") {
  Array<int> numbers;
  numbers.reserve(1000);
  const int* const place = numbers.data();
  for (int i = 0; i < 1000; ++i) numbers.push_back(i);
  CHECK(numbers.data() == place);
}

TEST_CASE("resizing clears what was there before") {
  Scratch<int> numbers;
  numbers.assign(3, 7);
  numbers.truncate(1);
  numbers.resize(3);
  CHECK(std::ranges::equal(numbers, std::array{7, 0, 0}));
}

}  // namespace
}  // namespace transom::ir
