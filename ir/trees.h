// A TREE is a head together with the blocks that inherit its values.
#pragma once

#include "ir/function.h"

namespace transom::ir {

// Calls visit(id, state) for each block of a tree, parents first. Any block but the head gets the state that
// its predecessor left.
template <typename State, typename Visit>
void walk_tree(const Function& function, BlockId head, State& state, Visit visit) {
  struct Sibling {
    State state;
    BlockId id;
  };
  Scratch<Sibling> waiting;
  const auto is_child = [&](BlockId id) { return id != kNoBlock && !function.blocks[id].is_head(); };
  for (BlockId id = head;;) {
    visit(id, state);
    const auto [first, second] = function.blocks[id].successors;
    if (is_child(first)) {
      if (is_child(second)) waiting.push_back({state, second});
      id = first;
    } else if (is_child(second)) {
      id = second;
    } else if (!waiting.empty()) {
      state = waiting.back().state;
      id = waiting.back().id;
      waiting.pop_back();
    } else {
      return;
    }
  }
}

// The same for every tree that can be reached. A head gets a fresh State.
template <typename State, typename Visit>
void walk_trees(const Function& function, Visit visit) {
  for (const BlockId id : function.layout) {
    if (!function.blocks[id].is_head()) continue;
    State state{};
    walk_tree(function, id, state, visit);
  }
}

}  // namespace transom::ir
