#include <algorithm>

#include "ir/passes/passes.h"
#include "ir/trees.h"

namespace transom::ir {
namespace {

using Bindings = std::array<Value, kSlots>;

class Promoter {
 public:
  explicit Promoter(Function& function) : function_(function) {}

  void visit(BlockId id, Bindings& bound) {
    const Block& block = function_.blocks[id];
    if (block.is_head()) {
      head_ = id;
      phis_ = {};
      if (block.live_flags != 0) bound[kFlagsSlot] = phi(kFlagsSlot);
    }
    // By index, since a new phi may move the instructions.
    for (auto value = Value(block.begin); value < block.end; value = Value(value + 1)) {
      Instruction& instruction = function_[value];
      switch (instruction.op) {
        case Op::kLoadContext: load(value, bound); break;
        case Op::kStoreContext: bound[instruction.aux] = instruction.args[0]; break;
        case Op::kStoreFlags:
          if ((instruction.live_flags & ~instruction.aux) != 0) instruction.args[1] = bound[kFlagsSlot];
          bound[kFlagsSlot] = value;
          break;
        case Op::kCallHelper: forget_state_slots(bound); break;
        default: break;
      }
    }
    if (std::ranges::none_of(block.successors, [&](BlockId next) { return is_redo(next); }))
      forget_state_slots(bound);
  }

 private:
  // The other way from such a branch is the same straight line of guest code.
  [[nodiscard]] bool is_redo(BlockId id) const {
    return function_.has_vectors && id != kNoBlock &&
           function_[function_.blocks[id].terminator()].op == Op::kRedo;
  }

  // Loading one of these again is cheaper than keeping a register for it from block to block.
  static void forget_state_slots(Bindings& bound) {
    std::fill(bound.begin() + kFirstStateSlot, bound.end(), kNoValue);
  }

  void load(Value value, Bindings& bound) {
    const Slot slot = function_[value].aux;
    if (bound[slot] == kNoValue) bound[slot] = slot < kFirstStateSlot ? phi(slot) : value;
    if (bound[slot] != value) replace(function_[value], bound[slot]);
  }

  Value phi(Slot slot) {
    if (phis_[slot] == kNoValue) {
      Block& head = function_.blocks[head_];
      const uint8_t width = function_.is_flat_32_bit && slot < vector_slot(0) ? 32 : 64;
      function_.instructions.push_back(
          Instruction{.op = Op::kPhi, .aux = slot, .imm = head.last_phi, .guest = head.guest, .width = width});
      head.last_phi = phis_[slot] = Value(function_.instructions.size() - 1);
    }
    return phis_[slot];
  }

  Function& function_;
  BlockId head_ = kNoBlock;
  std::array<Value, kFirstStateSlot> phis_ = {};
};

}  // namespace

void promote_context(Function& function) {
  Promoter promoter(function);
  walk_trees<Bindings>(function, [&](BlockId id, Bindings& bound) { promoter.visit(id, bound); });
}

}  // namespace transom::ir
