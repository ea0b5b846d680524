#include "backends/aarch64/edge_blocks.h"

#include <algorithm>
#include <map>

namespace transom::aarch64 {
namespace {

using ir::BlockId;

BlockId add_block(Function& function, BlockId to, uint32_t kind, const FillEdge& fill) {
  Block block = {.begin = static_cast<uint32_t>(function.instructions.size()),
                 .parent = function.blocks[to].parent,
                 .guest = function.blocks[to].guest,
                 .is_join = function.blocks[to].is_join};
  fill(block, to, kind);
  function.instructions.push_back({.opcode = Opcode::kB, .imm = to, .guest = block.guest});
  block.end = block.tree_end = function.instructions.size();
  function.order.push_back(function.blocks.size());
  function.blocks.push_back(block);
  return function.order.back();
}

}  // namespace

void split_edges(Function& function, const KindOfEdge& kind_of, const FillEdge& fill) {
  const std::vector<BlockId> layout = std::move(function.layout);
  const BlockId first_new = function.blocks.size();
  std::map<std::pair<BlockId, uint32_t>, BlockId> made;
  // The old block that each new one is to follow.
  std::vector<BlockId> leaders;
  for (size_t position = 0; position < layout.size(); ++position) {
    const BlockId from = layout[position];
    const uint32_t end = function.blocks[from].end;
    const auto is_next = [&](const Inst& branch) {
      return has(branch.opcode, kToBlock) && position + 1 < layout.size() && layout[position + 1] == branch.imm;
    };
    const bool falls_through = std::ranges::any_of(function.code_of(from), is_next);
    // By index, since a new block may move the instructions.
    for (uint32_t index = function.blocks[from].begin; index < end; ++index) {
      const Inst branch = function.instructions[index];
      const auto kind = has(branch.opcode, kToBlock) ? kind_of(from, branch.imm) : std::nullopt;
      if (!kind) continue;
      const auto [edge, is_new] = made.try_emplace({branch.imm, *kind});
      if (is_new) {
        edge->second = add_block(function, branch.imm, *kind, fill);
        leaders.push_back(ir::kNoBlock);
      }
      function.instructions[index].imm = edge->second;
      BlockId& leader = leaders[edge->second - first_new];
      if (falls_through ? is_next(branch) : leader == ir::kNoBlock && branch.opcode == Opcode::kB)
        leader = from;
    }
  }
  std::multimap<BlockId, BlockId> followers;
  for (size_t i = 0; i < leaders.size(); ++i) followers.emplace(leaders[i], first_new + i);
  function.layout.clear();
  const auto add_followers = [&](BlockId leader) {
    for (auto [next, end] = followers.equal_range(leader); next != end; ++next)
      function.layout.push_back(next->second);
  };
  for (const BlockId id : layout) add_followers(function.layout.emplace_back(id));
  add_followers(ir::kNoBlock);
}

}  // namespace transom::aarch64
