#include "loader/space/region_table.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>

namespace transom {

void assertion_failed(const char* file, int line, const char* condition) {
  FAIL(file, ":", line, ": ", condition);
  std::abort();
}

void* allocate(size_t size) { return std::malloc(size); }
void release(void* block, size_t /*size*/) { std::free(block); }

namespace memory {
namespace {

constexpr uint64_t kSize = 64;
constexpr int kFree = -1;
using Model = std::array<int, kSize>;  // the protection at each address

uint64_t highest_gap(const Model& model, Range bounds, uint64_t size, uint64_t slack, uint64_t alignment) {
  for (uint64_t address = kSize; address-- != 0;) {
    if (address % alignment == 0 && address >= bounds.begin + slack && address + size <= bounds.end &&
        std::all_of(&model[address - slack], &model[address] + size,
                    [](int value) { return value == kFree; })) {
      return address;
    }
  }
  return 0;
}

TEST_CASE("the table agrees with a plain array, and keeps no two regions that could be one") {
  std::mt19937 random(1);
  static RegionTable table;
  Model model;
  model.fill(kFree);
  for (int step = 0; step < 3000; ++step) {
    const uint64_t begin = random() % kSize;
    const Range range = {begin, std::min(kSize, begin + 1 + (random() % 12))};
    const int protection = static_cast<int>(random() % 3);
    const unsigned action = random() % 3;
    if (action == 0) table.assign({range, static_cast<uint8_t>(protection)});
    if (action == 1) table.erase(range);
    if (action == 2) table.protect(range, protection);
    for (uint64_t i = range.begin; i < range.end; ++i) {
      model[i] = action == 1 || (action == 2 && model[i] == kFree) ? kFree : protection;
    }

    Model found;
    ptrdiff_t runs = 0;
    for (uint64_t i = 0; i < kSize; ++i) {
      const Region* region = table.find(i);
      found[i] = region == nullptr ? kFree : region->protection;
      runs += model[i] != kFree && (i == 0 || model[i] != model[i - 1]) ? 1 : 0;
    }
    REQUIRE(found == model);
    REQUIRE(std::ranges::distance(table.from(0)) == runs);

    const Range bounds = {1 + (random() % 16), kSize - (random() % 32)};
    const uint64_t size = 1 + (random() % 6);
    const uint64_t slack = random() % 4;
    const uint64_t alignment = uint64_t{1} << random() % 3;
    REQUIRE(table.find_gap(bounds, size, slack, alignment) ==
            highest_gap(model, bounds, size, slack, alignment));
  }
}

TEST_CASE("the tree stays shallow, and a failed search leaves it knowing that it has no such gap") {
  constexpr uint64_t kCount = 1 << 16;
  static RegionTree tree;
  RegionTree::Node* lowest = nullptr;
  for (uint64_t i = kCount; i > 0; --i) lowest = tree.insert_before(lowest, {{2 * i - 1, 2 * i}});
  int deepest = 0;
  const RegionTree::Node* root = nullptr;
  for (const RegionTree::Node* node = lowest; node != nullptr; node = node->above) {
    int depth = 0;
    for (root = node; root->parent != nullptr; root = root->parent) ++depth;
    deepest = std::max(deepest, depth);
  }
  CHECK(deepest < 64);
  CHECK(tree.find_gap({{0, 2 * kCount}, 2, 0, 1}) == 0);
  CHECK(root->gap_bound == 1);
  tree.remove(tree.first_ending_above(1001));
  CHECK(tree.find_gap({{0, 2 * kCount}, 2, 0, 1}) == 1001);
}

TEST_CASE("a run ends at a hole, an image or a missing permission") {
  static RegionTable table;
  table.assign({{10, 20}, 3});
  table.assign({{20, 30}, 1});
  table.assign({{30, 40}, 0, Role::kImage});
  CHECK(table.reach({12, 100}, 2) == 20);
  CHECK(table.reach({12, 100}, 0) == 30);
  CHECK(table.reach({12, 25}, 1) == 25);
  CHECK(table.reach({5, 25}, 0) == 5);
}

}  // namespace
}  // namespace memory
}  // namespace transom
