// Scalar SSE keeps the rest of its destination, and VEX clears its upper half. Both cost instructions that do
// nothing where those bytes are zero already, as they mostly are round a loop.
#include <algorithm>
#include <utility>

#include "ir/passes/passes.h"
#include "ir/passes/zero_bytes.h"
#include "ir/trees.h"

namespace transom::ir {
namespace {

constexpr unsigned kRegisters = kFlagsSlot - vector_slot(0);
constexpr unsigned kMostRounds = 8;

// The zero bytes of each xmm register, and then of each upper half.
using Zeros = std::array<uint16_t, 2 * kRegisters>;

constexpr OpSet kConcernsVectors([](Op op) { return op == Op::kStoreContext || info(op).result == 'v'; });

unsigned place_of(Slot slot) {
  return slot < kFlagsSlot ? slot - vector_slot(0) : kRegisters + slot - upper_slot(0);
}

// Starts from the hope that all is zero, and walks a tree again whenever that has to give way at its head.
class Finder {
 public:
  explicit Finder(Function& function) : f_(function), of_values_(function.instructions.size()) {
    at_heads_.resize(f_.blocks.size());
    for (const BlockId id : f_.layout) {
      if (f_.blocks[id].is_head()) heads_.push_back(id);
    }
  }

  void run() {
    assume(UINT16_MAX);
    for (unsigned round = 1; sweep(); ++round) {
      if (round == kMostRounds) assume(0);
    }
    for (const Value store : clearings_) {
      if (of_values_[store] == UINT16_MAX) remove(f_[store]);
    }
  }

 private:
  struct Head {
    Zeros zeros;
    bool is_due;
  };

  void assume(uint16_t zeros) {
    for (const BlockId id : heads_) {
      at_heads_[id].zeros.fill(f_.blocks[id].entry == Entry::kNone ? zeros : 0);
      at_heads_[id].is_due = true;
    }
  }

  // Says whether any tree was due.
  bool sweep() {
    bool found = false;
    for (const BlockId head : heads_) {
      if (!std::exchange(at_heads_[head].is_due, false)) continue;
      found = true;
      Zeros state = at_heads_[head].zeros;
      size_phis(f_.blocks[head], state);
      walk_tree(f_, head, state, [&](BlockId id, Zeros& zeros) { visit(id, zeros); });
    }
    return found;
  }

  void size_phis(const Block& head, const Zeros& zeros) {
    for (Value phi = head.last_phi; phi != kNoValue; phi = Value(f_[phi].imm)) {
      if (slot_type(f_[phi].aux) != 'v') continue;
      const uint16_t known = of_values_[phi] = zeros[place_of(f_[phi].aux)];
      f_[phi].size = known >= 0xfff0 ? 4 : known >= 0xff00 ? 8 : 0;
    }
  }

  void visit(BlockId id, Zeros& zeros) {
    for (Instruction& instruction : f_.code_of(id)) {
      if (!kConcernsVectors.contains(instruction.op)) continue;
      const bool stores = instruction.op == Op::kStoreContext;
      if (stores && slot_type(instruction.aux) != 'v') continue;
      resolve_arguments(f_, instruction);
      const Value value = f_.value_of(instruction);
      if (!stores) {
        of_values_[value] = zero_bytes(f_, instruction, [&](Value argument) { return of_values_[argument]; });
        continue;
      }
      const uint16_t stored = of_values_[instruction.args[0]];
      const uint16_t before = std::exchange(zeros[place_of(instruction.aux)], stored);
      if (instruction.aux < kFirstStateSlot) continue;
      of_values_[value] = before & stored;
      if (of_values_[value] == UINT16_MAX) clearings_.push_back(value);
    }
    for (const BlockId next : f_.blocks[id].successors) {
      if (next != kNoBlock && f_.blocks[next].predecessors > 1) meet(at_heads_[next], zeros);
    }
  }

  static void meet(Head& head, const Zeros& arriving) {
    using Words = std::array<uint64_t, sizeof(Zeros) / sizeof(uint64_t)>;
    auto known = std::bit_cast<Words>(head.zeros);
    const auto kept = std::bit_cast<Words>(arriving);
    uint64_t lost = 0;
    for (unsigned i = 0; i < known.size(); ++i) {
      lost |= known[i] & ~kept[i];
      known[i] &= kept[i];
    }
    if (lost != 0) head = {std::bit_cast<Zeros>(known), true};
  }

  Function& f_;
  Scratch<uint16_t> of_values_;  // for a store to an upper half, what is zero both before and after it
  Scratch<BlockId> heads_;
  Scratch<Head> at_heads_;
  Scratch<Value> clearings_;  // the stores that seemed needless at some time
};

}  // namespace

void find_zero_lanes(Function& function) {
  const auto is_scalar = [](const Instruction& each) { return is_float(each.op) && takes_scalars(each); };
  const auto stores_upper_half = [](const Instruction& each) {
    return each.op == Op::kStoreContext && each.aux >= upper_slot(0) && slot_type(each.aux) == 'v';
  };
  if (has_float_op(function, is_scalar) ||
      (function.has_vectors && std::ranges::any_of(function.instructions, stores_upper_half)))
    Finder(function).run();
}

}  // namespace transom::ir
