#include "backends/aarch64/block_layout.h"

#include <algorithm>
#include <ranges>

namespace transom::aarch64 {

using ir::BlockId;
using ir::kNoBlock;

void BlockLayout::begin(const ir::Function& source, Function& out) {
  source_ = &source;
  out_ = &out;
  out.order.clear();
  out.blocks.assign(source.blocks.size(), {});
  traps_.clear();
  placements_.assign(source.blocks.size(), {});
  for (uint32_t position = 0; position < source.layout.size(); ++position) {
    const BlockId id = source.layout[position];
    placements_[id].position = position;
    for (const BlockId successor : source.blocks[id].successors) {
      if (successor != kNoBlock && placements_[successor].position <= position)
        placements_[successor].is_loop_head = true;
    }
  }
}

BlockId BlockLayout::new_block() {
  out_->blocks.push_back({});
  return out_->blocks.size() - 1;
}

BlockId BlockLayout::add_trap(const Inst& trap) {
  traps_.push_back({new_block(), trap});
  return traps_.back().block;
}

Block& BlockLayout::begin_block(BlockId id, BlockId parent) {
  out_->order.push_back(id);
  Block& block = out_->blocks[id];
  block.begin = out_->instructions.size();
  block.parent = parent;
  return block;
}

void BlockLayout::finish() {
  for (const auto& [id, trap] : traps_) {
    begin_block(id, kNoBlock);
    out_->instructions.push_back(trap);
    end_block(id);
  }
  for (const BlockId id : std::views::reverse(out_->order)) {
    Block& block = out_->blocks[id];
    block.tree_end = std::max(block.tree_end, block.end);
    if (block.parent == kNoBlock) continue;
    uint32_t& parents_end = out_->blocks[block.parent].tree_end;
    parents_end = std::max(parents_end, block.tree_end);
  }
  ir::Scratch<bool> placed(out_->blocks.size());
  out_->layout.clear();
  for (const BlockId id : source_->layout) {
    out_->layout.push_back(id);
    if (const BlockId follower = placements_[id].follower; follower != kNoBlock)
      placed[out_->layout.emplace_back(follower)] = true;
  }
  for (BlockId id = source_->blocks.size(); id < out_->blocks.size(); ++id) {
    if (!placed[id]) out_->layout.push_back(id);
  }
}

}  // namespace transom::aarch64
