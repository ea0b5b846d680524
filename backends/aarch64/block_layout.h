// The blocks of the machine code: those of the IR, and those that selection adds for edges and traps.
#pragma once

#include <vector>

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

class BlockLayout {
 public:
  void begin(const ir::Function& source, Function& out);
  // Emits the traps' blocks, and fills in the function's layout.
  void finish();

  [[nodiscard]] bool is_loop_head(ir::BlockId id) const { return placements_[id].is_loop_head; }
  [[nodiscard]] bool goes_back(ir::BlockId from, ir::BlockId to) const {
    return placements_[to].position <= placements_[from].position;
  }

  // It lies after all the IR's blocks, unless `place_after` says otherwise.
  ir::BlockId new_block();
  void place_after(ir::BlockId id, ir::BlockId follower) { placements_[id].follower = follower; }
  // A new block that is just this instruction.
  ir::BlockId add_trap(const Inst& trap);

  // The instructions that are appended between these two are the block's. It inherits its parent's registers.
  Block& begin_block(ir::BlockId id, ir::BlockId parent);
  void end_block(ir::BlockId id) { out_->blocks[id].end = out_->instructions.size(); }

 private:
  struct Placement {
    uint32_t position = ~uint32_t{0};  // in the IR's layout
    ir::BlockId follower = ir::kNoBlock;
    bool is_loop_head = false;
  };
  struct Trap {
    ir::BlockId block;
    Inst inst;
  };

  const ir::Function* source_ = nullptr;
  Function* out_ = nullptr;
  std::vector<Placement> placements_;
  std::vector<Trap> traps_;
};

}  // namespace transom::aarch64
