#include "backends/aarch64/loops.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace transom::aarch64 {

using ir::BlockId;

// A depth-first search finds the back edges. Then, from the last header that it met to the first, the blocks
// that lead to a header's back edges become its loop, and from then on count as that one block.
class Loops::Finder {
 public:
  Finder(const Function& function, Loops& out)
      : function_(function), out_(out), nodes_(function.blocks.size()), leaders_(function.blocks.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  void run() {
    for (const BlockId id : function_.layout) nodes_[id].may_loop = keeps_temporaries(id);
    for (const BlockId id : function_.layout) {
      if (nodes_[id].may_loop && nodes_[id].first == 0) search_from(id);
    }
    for (const BlockId header : std::views::reverse(visited_)) gather(header);
  }

 private:
  struct Node {
    bool may_loop = false;
    // The search met this block and its descendants at these times, counted from 1.
    uint32_t first = 0;
    uint32_t last = 0;
    std::vector<BlockId> predecessors;
    unsigned height = 0;  // of the loop that it heads, counted or not
  };

  [[nodiscard]] bool keeps_temporaries(BlockId id) const {
    return function_.blocks[id].entry == ir::Entry::kNone &&
           std::ranges::none_of(function_.code_of(id), leaves_function);
  }

  void search_from(BlockId root) {
    struct Visit {
      BlockId id;
      std::span<const Inst> rest;
    };
    std::vector<Visit> path;
    const auto enter = [&](BlockId id) {
      visited_.push_back(id);
      nodes_[id].first = visited_.size();
      path.push_back({id, function_.code_of(id)});
    };
    for (enter(root); !path.empty();) {
      auto& [id, rest] = path.back();
      if (rest.empty()) {
        nodes_[id].last = visited_.size();
        path.pop_back();
        continue;
      }
      const Inst& inst = rest.back();
      rest = rest.first(rest.size() - 1);
      if (!has(inst.opcode, kToBlock) || !nodes_[inst.imm].may_loop) continue;
      nodes_[inst.imm].predecessors.push_back(id);
      if (nodes_[inst.imm].first == 0) enter(inst.imm);
    }
  }

  BlockId leader_of(BlockId id) {
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }

  void gather(BlockId header) {
    Node& top = nodes_[header];
    const auto descends = [&](BlockId id) {
      return nodes_[id].first >= top.first && nodes_[id].first <= top.last;
    };
    if (std::ranges::none_of(top.predecessors, descends)) return;
    std::vector<BlockId> members = {header};
    unsigned height = 1;
    for (size_t i = 0; i < members.size(); ++i) {
      for (const BlockId predecessor : nodes_[members[i]].predecessors) {
        const BlockId member = leader_of(predecessor);
        if (member == header || !descends(member)) continue;
        leaders_[member] = header;
        members.push_back(member);
        height = std::max(height, nodes_[member].height + 1);
      }
    }
    if (height <= kMostLevels) record(members, height);
    top.height = height;
  }

  void record(std::span<const BlockId> members, unsigned height) {
    const LoopId id = out_.loops_.size();
    out_.loops_.push_back({.own_blocks = {}, .height = height});
    for (const BlockId member : members) {
      if (nodes_[member].height != 0) {
        out_.loops_[out_.innermost_[member]].parent = id;
      } else {
        out_.innermost_[member] = id;
        out_.loops_[id].own_blocks.push_back(member);
      }
    }
  }

  const Function& function_;
  Loops& out_;
  std::vector<Node> nodes_;
  std::vector<BlockId> visited_;
  std::vector<BlockId> leaders_;  // towards the header of the outermost loop so far
};

Loops::Loops(const Function& function) : innermost_(function.blocks.size(), kNoLoop) {
  Finder(function, *this).run();
}

bool Loops::contains(LoopId loop, BlockId block) const {
  LoopId around = innermost(block);
  while (around < loop) around = loops_[around].parent;
  return around == loop;
}

}  // namespace transom::aarch64
