// Arranges for the host's arithmetic to count only where it is x86's. With runs as in float_run.h:
//
//   ordinary function:  at an entry, if MXCSR is emulated:   Redo
//                       a run;  if a result is a NaN:        Redo, from the start of the run
//   slow-path function: a run;  if the host raised a flag:   the same instructions, in software
#include <algorithm>
#include <ranges>
#include <utility>

#include "ir/passes/float_run.h"
#include "ir/passes/passes.h"
#include "ir/vector.h"

namespace transom::ir {
namespace {

// The commonest of the ops that no run can contain.
constexpr OpSet kStopsRun([](Op op) { return has(op, kEnds) || op == Op::kStore || op == Op::kStoreVector; });

bool depends_on_mxcsr(const Instruction& instruction) {
  return instruction.op == Op::kCompareFloat ||
         (is_float(instruction.op) && (instruction.aux & kUnchecked) == 0);
}

// Marks the entries from which such an op can be reached, before another entry is. Only a call can change MXCSR
// unannounced, and it returns to an entry.
void find_guarded_entries(Function& function, std::span<bool> guarded) {
  struct Edge {
    BlockId from;
    uint32_t next;  // into the same block, or 0
  };
  Scratch<Edge> edges(1);
  Scratch<uint32_t> first_edge(function.blocks.size());
  Scratch<BlockId> pending;
  for (const BlockId id : function.layout) {
    const Block& block = function.blocks[id];
    for (const BlockId successor : block.successors) {
      if (successor != kNoBlock) edges.push_back({id, std::exchange(first_edge[successor], edges.size())});
    }
    if (block.has_floats && std::ranges::any_of(function.code_of(id), depends_on_mxcsr)) pending.push_back(id);
  }
  while (!pending.empty()) {
    const BlockId id = pending.back();
    pending.pop_back();
    guarded[id] = function.blocks[id].entry != Entry::kNone;
    if (guarded[id]) continue;
    for (uint32_t edge = std::exchange(first_edge[id], 0); edge != 0; edge = edges[edge].next)
      pending.push_back(edges[edge].from);
  }
}

class Speculator {
 public:
  Speculator(Function& function, std::span<const bool> guarded)
      : guarded_(guarded), f_(function), code_(function), outlooks_(code_.old.size()) {}

  // So far the layout has the blocks in the order of their instructions.
  void run() {
    for (const BlockId id : f_.layout) rebuild(id);
    f_.layout.clear();
    for (const BlockId id : usual_way_) f_.layout.push_back(id);
    for (const BlockId id : fallbacks_) f_.layout.push_back(id);
  }

 private:
  void look_ahead(const Block& block) {
    // Values cross into later blocks only for the rest of a guest instruction.
    uint32_t index = block.end;
    while (index < code_.old.size() && !code_.old[index].is_first) ++index;
    uint32_t earliest = index;  // of the values that this instruction and later ones use
    uint8_t distance = Outlook::kOutOfReach;
    while (index-- > block.begin) {
      const Instruction& instruction = code_.old[index];
      for (const Value argument : instruction.args) {
        if (argument == kNoValue) break;
        if (argument < earliest && belongs_to_block(code_.old[argument].op)) earliest = argument;
      }
      if (gains_by_run(f_, instruction)) distance = 0;
      if (kStopsRun.contains(instruction.op)) distance = Outlook::kOutOfReach;
      const bool can_end = earliest >= index && (instruction.is_first || instruction.op == Op::kJump);
      outlooks_[index] = {can_end, distance};
      if (can_end && distance < Outlook::kOutOfReach) ++distance;
    }
  }

  [[nodiscard]] bool starts_run(uint32_t index, uint32_t end) const {
    if (!code_.old[index].is_first || outlooks_[index].distance > kLongestLeadIn) return false;
    std::optional<Slot> filled;
    do {
      const Instruction& instruction = code_.old[index];
      // The arithmetic that follows may well overwrite an upper half before it has to be stored.
      const bool loads_ymm = instruction.op == Op::kLoadVector && instruction.imm == kHalfOperand;
      if (gains_by_run(f_, instruction) || loads_ymm) return true;
      if (instruction.op == Op::kStoreContext && slot_type(instruction.aux) == 'v' && !filled)
        filled = instruction.aux;
    } while (++index < end && !code_.old[index].is_first);
    return filled && is_soon_computed(*filled, index, end);
  }

  // A copy or a load that only readies a register for arithmetic need not be made.
  [[nodiscard]] bool is_soon_computed(Slot slot, uint32_t index, uint32_t end) const {
    bool computes = false;
    for (unsigned seen = 0; index < end && seen <= kLongestLeadIn; ++index) {
      const Instruction& instruction = code_.old[index];
      seen += instruction.is_first ? 1 : 0;
      computes = gains_by_run(f_, instruction) || (computes && !instruction.is_first);
      if (instruction.op == Op::kStoreContext && instruction.aux == slot) return computes;
    }
    return false;
  }

  Value emit(Op op, std::array<Value, 3> args = {}, uint8_t aux = 0, uint64_t imm = 0) {
    return code_.append(
        Instruction{.op = op, .size = 8, .aux = aux, .args = args, .imm = imm, .guest = guest_});
  }

  // For a part of the block that is being rebuilt.
  BlockId new_block(int32_t guest, uint32_t predecessors = 1) {
    f_.blocks.push_back({.predecessors = predecessors,
                         .guest = guest,
                         .has_floats = whole_.has_floats,
                         .has_whole_loads = whole_.has_whole_loads});
    return f_.blocks.size() - 1;
  }

  void close(BlockId id, std::array<BlockId, 2> successors = {kNoBlock, kNoBlock}) {
    code_.close(id);
    f_.blocks[id].successors = successors;
    parts_.push_back(id);
  }

  // Ends the last part with a branch to a new part or to a fallback, which it gives.
  BlockId fork(Value truth, bool falls_back_if) {
    const BlockId usual = new_block(guest_);
    const BlockId fallback = fallbacks_.emplace_back(new_block(guest_));
    emit(Op::kBranch, {truth});
    close(usual_way_.back(), falls_back_if ? std::array{fallback, usual} : std::array{usual, fallback});
    usual_way_.push_back(usual);
    return fallback;
  }

  void redo(BlockId fallback, FlagMask live_flags) {
    const uint64_t address = f_.address + guest_;
    emit(Op::kRedo,
         {f_.is_position_independent ? emit(Op::kAddress, {}, 0, address) : f_.add_constant(address)},
         live_flags);
    close(fallback);
  }

  void finish_on_slow_path(FloatRun& run, uint32_t start, uint32_t end, int32_t next) {
    const Value exact = run.check_for_nans();
    const Value events = emit(Op::kFloatEvents);
    const BlockId fallback = exact == kNoValue
                                 ? fork(events, true)
                                 : fork(emit(Op::kSelect, {events, f_.add_constant(0), exact}), false);
    const BlockId join = new_block(next, 2);
    run.commit();
    emit(Op::kJump);
    close(usual_way_.back(), {join, kNoBlock});
    for (uint32_t index = start; index < end; ++index) code_.copy(index);
    emit(Op::kJump);
    close(fallback, {join, kNoBlock});
    usual_way_.push_back(join);
  }

  // Appends the run that starts here, if one pays, with its check. Gives its end in the old array.
  std::optional<uint32_t> add_run(uint32_t start) {
    FloatRun run(code_, start, outlooks_);
    const auto end = run.extend();
    if (!end) return std::nullopt;
    guest_ = code_.old[start].guest;
    if (f_.is_slow_path) {
      const Instruction& next = code_.old[*end];
      finish_on_slow_path(run, start, *end, next.is_first ? next.guest : f_.blocks[whole_.successors[0]].guest);
    } else {
      redo(fork(run.check_for_nans(), false), code_.old[start].live_flags);
      run.commit();
    }
    return end;
  }

  void rebuild(BlockId id) {
    whole_ = f_.blocks[id];
    const Block& block = whole_;
    usual_way_.push_back(id);
    parts_.clear();
    guest_ = block.guest;
    if (guarded_[id]) redo(fork(emit(Op::kMxcsrIsEmulated), true), block.live_flags);
    if (block.has_floats) {
      look_ahead(block);
      for (uint32_t index = block.begin; index < block.end;) {
        if (const auto end = starts_run(index, block.end) ? add_run(index) : std::nullopt) {
          index = *end;
        } else {
          code_.copy(index++);
        }
      }
    } else {
      for (uint32_t index = block.begin; index < block.end; ++index) code_.copy(index);
    }
    close(usual_way_.back(), block.successors);
    if (parts_.size() == 1) return;
    for (const BlockId part : std::views::reverse(parts_)) mark_live_flags(f_, part);
  }

  std::span<const bool> guarded_;
  Function& f_;
  Block whole_;  // what is being rebuilt, as it was
  int32_t guest_ = 0;
  Copier code_;
  Scratch<Outlook> outlooks_;
  Scratch<BlockId> parts_;  // of that block, each before its successors
  Scratch<BlockId> usual_way_;
  Scratch<BlockId> fallbacks_;
};

}  // namespace

void speculate_floats(Function& function) {
  if (!has_float_op(function, depends_on_mxcsr)) return;
  Scratch<bool> guarded(function.blocks.size());
  if (!function.is_slow_path) find_guarded_entries(function, guarded);
  Speculator(function, guarded).run();
}

}  // namespace transom::ir
