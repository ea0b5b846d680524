// Instruction selection: IR in, machine code over virtual registers out.
//
// The selector walks each head and the blocks that inherit from it, and decides when each value is selected. An
// instruction with effects is selected in its place, and a pure one when its register is asked for
// (value_map.h). Flags values have no register (flag_tracker.h). The select_* files say what each op becomes.
// Machine instructions whose results go unused are dropped later, at no cost to the code.
#pragma once

#include <vector>

#include "backends/aarch64/block_layout.h"
#include "backends/aarch64/select_control.h"
#include "backends/aarch64/selection.h"

namespace transom::aarch64 {

class Selector {
 public:
  void run(const ir::Function& source, const Target& target, Function& out);

 private:
  // What a block hands down to those that inherit from it.
  struct Inherited {
    Selection::State state;
    BlockId parent = kNoBlock;
  };

  void select_block(BlockId id, Inherited& inherited);
  void bind_parameters(const ir::Block& head);
  void select_in_place(Value value);
  void store_context(const ir::Instruction& store);
  void defer(Value value);
  void select_dependants(Value overwritten);
  void look_ahead_for_flags(uint32_t from);

  Selection s_;
  BlockLayout layout_;
  ControlSelector control_{s_, layout_};
  BlockId block_ = kNoBlock;
  std::vector<Value> deferred_;  // results that the guest computed but nothing has asked for yet
};

}  // namespace transom::aarch64
