// A TREE is a head together with the blocks that inherit its values.
#pragma once

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "ir/function.h"

namespace transom::ir {

// Calls visit(id, state) for each reachable block, a tree at a time and parents first. A head gets a fresh
// State, and any other block the one that its predecessor left.
template <typename State, typename Visit>
void walk_trees(const Function& function, Visit visit) {
  constexpr size_t kUsualDepth = std::max<size_t>(1, 1000 / sizeof(std::pair<BlockId, State>));
  std::vector<std::pair<BlockId, State>> waiting;
  const auto is_child = [&](BlockId id) { return id != kNoBlock && !function.blocks[id].is_head(); };
  for (BlockId id : function.layout) {
    if (!function.blocks[id].is_head()) continue;
    State state{};
    for (;;) {
      visit(id, state);
      const auto [first, second] = function.blocks[id].successors;
      if (is_child(first)) {
        if (is_child(second)) {
          if (waiting.capacity() == 0) waiting.reserve(kUsualDepth);
          waiting.emplace_back(second, state);
        }
        id = first;
      } else if (is_child(second)) {
        id = second;
      } else if (!waiting.empty()) {
        std::tie(id, state) = waiting.back();
        waiting.pop_back();
      } else {
        break;
      }
    }
  }
}

}  // namespace transom::ir
