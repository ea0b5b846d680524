// Scalar SSE keeps the rest of its destination, and VEX clears its upper half. Both cost instructions that do
// nothing where those bytes are zero already, as they mostly are round a loop.
#include <algorithm>
#include <vector>

#include "ir/passes/passes.h"
#include "ir/passes/zero_bytes.h"
#include "ir/trees.h"

namespace transom::ir {
namespace {

constexpr unsigned kRegisters = kFlagsSlot - vector_slot(0);
constexpr unsigned kMostRounds = 6;

// The zero bytes of each xmm register, and then of each upper half.
using Zeros = std::array<uint16_t, 2 * kRegisters>;

unsigned place_of(Slot slot) {
  return slot < kFlagsSlot ? slot - vector_slot(0) : kRegisters + slot - upper_slot(0);
}

class Finder {
 public:
  explicit Finder(Function& function)
      : f_(function), at_heads_(function.blocks.size()), of_values_(function.instructions.size()) {
    for (const BlockId id : f_.layout) at_heads_[id].fill(f_.blocks[id].entry == Entry::kNone ? UINT16_MAX : 0);
  }

  // Starts from the hope that all is zero. Says whether that had to give way anywhere.
  bool sweep(bool applies) {
    changed_ = false;
    walk_trees<Zeros>(f_, [&](BlockId id, Zeros& zeros) { visit(id, zeros, applies); });
    return changed_;
  }

 private:
  void visit(BlockId id, Zeros& zeros, bool applies) {
    const Block& block = f_.blocks[id];
    if (block.is_head()) zeros = at_heads_[id];
    for (Value phi = block.last_phi; phi != kNoValue; phi = Value(f_[phi].imm)) {
      if (slot_type(f_[phi].aux) != 'v') continue;
      of_values_[phi] = zeros[place_of(f_[phi].aux)];
      const unsigned bytes = std::bit_width(static_cast<uint16_t>(~of_values_[phi]));
      if (applies && bytes <= 8) f_[phi].size = bytes <= 4 ? 4 : 8;
    }
    for (auto value = Value(block.begin); value < block.end; value = Value(value + 1)) {
      Instruction& instruction = f_[value];
      if (instruction.op == Op::kStoreContext && slot_type(instruction.aux) == 'v') {
        const uint16_t stored = of_values_[instruction.args[0]];
        const uint16_t before = std::exchange(zeros[place_of(instruction.aux)], stored);
        if (applies && instruction.aux >= kFirstStateSlot && (before & stored) == UINT16_MAX)
          remove(instruction);
      } else if (instruction.op == Op::kAlias || info(instruction.op).result == 'v') {
        resolve_arguments(f_, instruction);
        of_values_[value] = zero_bytes(f_, value, [&](Value argument) { return of_values_[argument]; });
      }
    }
    for (const BlockId next : block.successors) {
      if (next == kNoBlock || !f_.blocks[next].is_head()) continue;
      for (unsigned i = 0; i < zeros.size(); ++i) {
        changed_ |= (at_heads_[next][i] & ~zeros[i]) != 0;
        at_heads_[next][i] &= zeros[i];
      }
    }
  }

  Function& f_;
  std::vector<Zeros> at_heads_;
  std::vector<uint16_t> of_values_;
  bool changed_ = false;
};

}  // namespace

void find_zero_lanes(Function& function) {
  const auto is_scalar = [](const Instruction& each) { return is_float(each.op) && takes_scalars(each); };
  if (!function.has_vectors || std::ranges::none_of(function.instructions, is_scalar)) return;
  Finder finder(function);
  for (unsigned round = 0; round < kMostRounds; ++round) {
    if (finder.sweep(false)) continue;
    finder.sweep(true);
    return;
  }
}

}  // namespace transom::ir
