// Selection of the ways into and out of blocks: entries, branches, calls, exits and traps.
#pragma once

#include "backends/aarch64/block_layout.h"
#include "backends/aarch64/selection.h"

namespace transom::aarch64 {

class ControlSelector {
 public:
  ControlSelector(Selection& s, BlockLayout& layout) : s_(s), layout_(layout) {}

  void begin(const ir::Function& source);
  // `parent` is the block whose registers it inherits, or kNoBlock for a head.
  void begin_block(BlockId id, BlockId parent);
  // Selects the terminator, and any blocks that its edges need.
  void end_block(BlockId id);
  void select_trap_if(const ir::Instruction& instruction);

  // Whether a block ends with a switch that provides the flags only on a second try.
  [[nodiscard]] bool defers_flags(BlockId id) const {
    return defers_flags_ && saves_pair_[id] && terminator_of(id).op == Op::kDispatch;
  }
  // What a jump needs, or what it is better to provide before a branch than on its edges.
  [[nodiscard]] FlagMask flags_before_branch(BlockId id) const;

 private:
  [[nodiscard]] const ir::Block& block_of(BlockId id) const { return s_.values.source().blocks[id]; }
  [[nodiscard]] const ir::Instruction& terminator_of(BlockId id) const { return s_[block_of(id).terminator()]; }
  [[nodiscard]] bool is_ready_for(BlockId id, BlockId successor) const;
  void jump(BlockId id, BlockId successor);
  void select_branch(BlockId id);
  void select_exit(BlockId id);
  void select_switch(BlockId id);

  Selection& s_;
  BlockLayout& layout_;
  bool defers_flags_ = false;     // see switches.h
  ir::Scratch<bool> saves_pair_;  // see return_pair.h
};

}  // namespace transom::aarch64
