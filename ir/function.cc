#include "ir/function.h"

#include <bit>

namespace transom::ir {

Value Function::add_constant(uint64_t number) {
  instructions.push_back(Instruction{
      .op = Op::kConstant, .size = 8, .imm = number, .width = static_cast<uint8_t>(std::bit_width(number))});
  return Value(instructions.size() - 1);
}

void Function::update_predecessors() {
  Scratch<BlockId> pending;
  for (BlockId id = 0; id < blocks.size(); ++id) {
    blocks[id].predecessors = 0;
    if (blocks[id].entry != Entry::kNone) pending.push_back(id);
  }
  while (!pending.empty()) {
    const BlockId id = pending.back();
    pending.pop_back();
    for (const BlockId successor : blocks[id].successors) {
      if (successor == kNoBlock) continue;
      if (!blocks[successor].is_reachable()) pending.push_back(successor);
      ++blocks[successor].predecessors;
    }
  }
  std::erase_if(layout, [&](BlockId id) { return !blocks[id].is_reachable(); });
}

void Function::reset(uint64_t new_address) {
  address = new_address;
  has_vectors = false;
  instructions.assign(1, Instruction{});
  blocks.clear();
  layout.clear();
}

std::span<const Instruction> Function::take_instructions() {
  taken_.swap(instructions);
  instructions.assign(1, Instruction{});
  return taken_;
}

}  // namespace transom::ir
