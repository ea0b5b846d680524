// Arranges for the host's arithmetic to count only where it is x86's. With runs as in float_run.h:
//
//   ordinary function:  at an entry, if MXCSR is watched:    Redo
//                       a run;  if a result is a NaN:        Redo, from the start of the run
//   watchful function:  a run;  if the host raised a flag:   the same instructions, in software
#include <algorithm>
#include <utility>
#include <vector>

#include "ir/passes/float_run.h"
#include "ir/passes/passes.h"
#include "ir/vector.h"

namespace transom::ir {
namespace {

bool depends_on_mxcsr(const Instruction& instruction) {
  return instruction.op == Op::kCompareFloat ||
         (is_float(instruction.op) && (instruction.aux & kUnchecked) == 0);
}

// The entries from which such an op can be reached, before another entry is. Only a call can change MXCSR
// unannounced, and it returns to an entry.
std::vector<bool> find_guarded_entries(const Function& function) {
  std::vector<std::pair<BlockId, BlockId>> edges;  // to, from
  std::vector<BlockId> pending;
  for (const BlockId id : function.layout) {
    const Block& block = function.blocks[id];
    for (const BlockId successor : block.successors) edges.emplace_back(successor, id);
    if (std::any_of(&function.instructions[block.begin], &function[block.terminator()], depends_on_mxcsr))
      pending.push_back(id);
  }
  std::ranges::sort(edges);
  std::vector<bool> seen(function.blocks.size());
  std::vector<bool> guarded(function.blocks.size());
  while (!pending.empty()) {
    const BlockId id = pending.back();
    pending.pop_back();
    if (seen[id]) continue;
    seen[id] = true;
    guarded[id] = function.blocks[id].entry != Entry::kNone;
    if (guarded[id]) continue;
    for (const auto& edge : std::ranges::equal_range(edges, id, {}, &std::pair<BlockId, BlockId>::first))
      pending.push_back(edge.second);
  }
  return guarded;
}

class Speculator {
 public:
  explicit Speculator(Function& function)
      : guarded_(function.is_watchful ? std::vector<bool>(function.blocks.size())
                                      : find_guarded_entries(function)),
        code_(function),
        f_(function),
        can_end_(code_.old.size()) {
    uint32_t earliest = code_.old.size();  // of the values that this instruction and later ones use
    for (uint32_t index = code_.old.size(); index-- > 0;) {
      const Instruction& instruction = code_.old[index];
      for (const Value argument : instruction.args) {
        if (code_.old[argument].op > Op::kAddress) earliest = std::min<uint32_t>(earliest, argument);
      }
      can_end_[index] = earliest >= index && (instruction.is_first || instruction.op == Op::kJump);
    }
  }

  void run() {
    std::vector<std::vector<BlockId>> parts(f_.blocks.size());
    for (const BlockId id : code_.blocks()) parts[id] = rebuild(id);
    for (const BlockId id : std::exchange(f_.layout, {}))
      f_.layout.insert(f_.layout.end(), parts[id].begin(), parts[id].end());
    f_.layout.insert(f_.layout.end(), fallbacks_.begin(), fallbacks_.end());
  }

 private:
  [[nodiscard]] bool starts_run(uint32_t index, uint32_t end) const {
    if (!code_.old[index].is_first) return false;
    std::optional<Slot> filled;
    do {
      const Instruction& instruction = code_.old[index];
      // The arithmetic that follows may well overwrite an upper half before it has to be stored.
      const bool loads_ymm = instruction.op == Op::kLoadVector && instruction.imm != 0;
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
    return code_.append({.op = op, .size = 8, .aux = aux, .args = args, .imm = imm, .guest = guest_});
  }

  BlockId new_block(int32_t guest, uint32_t predecessors = 1) {
    f_.blocks.push_back({.predecessors = predecessors, .guest = guest});
    return f_.blocks.size() - 1;
  }

  void close(BlockId id, std::array<BlockId, 2> successors = {kNoBlock, kNoBlock}) {
    code_.close(id);
    f_.blocks[id].successors = successors;
  }

  // Ends the last part with a branch to a new part or to a fallback, which it gives.
  BlockId fork(Value truth, bool falls_back_if) {
    const BlockId usual = new_block(guest_);
    const BlockId fallback = fallbacks_.emplace_back(new_block(guest_));
    emit(Op::kBranch, {truth});
    close(parts_.back(), falls_back_if ? std::array{fallback, usual} : std::array{usual, fallback});
    parts_.push_back(usual);
    return fallback;
  }

  void redo(BlockId fallback, FlagMask live_flags) {
    const Op kind = f_.is_position_independent ? Op::kAddress : Op::kConstant;
    emit(Op::kRedo, {emit(kind, {}, 0, f_.address + guest_)}, live_flags);
    close(fallback);
  }

  void finish_watchful(FloatRun& run, uint32_t start, uint32_t end, int32_t next) {
    const Value exact = run.check_for_nans();
    const Value events = emit(Op::kFloatEvents);
    const BlockId fallback = exact == kNoValue
                                 ? fork(events, true)
                                 : fork(emit(Op::kSelect, {events, emit(Op::kConstant), exact}), false);
    const BlockId join = new_block(next, 2);
    run.commit();
    emit(Op::kJump);
    close(parts_.back(), {join, kNoBlock});
    for (uint32_t index = start; index < end; ++index) code_.copy(index);
    emit(Op::kJump);
    close(fallback, {join, kNoBlock});
    parts_.push_back(join);
  }

  // Gives the blocks of the usual way through what was this one.
  std::vector<BlockId> rebuild(BlockId id) {
    const Block block = f_.blocks[id];
    parts_ = {id};
    guest_ = block.guest;
    if (guarded_[id]) redo(fork(emit(Op::kFloatIsWatched), true), block.live_flags);
    for (uint32_t index = block.begin; index < block.end;) {
      std::optional<FloatRun> run;
      const auto end =
          starts_run(index, block.end) ? run.emplace(code_, index, can_end_).extend() : std::nullopt;
      if (!end) {
        code_.copy(index++);
        continue;
      }
      guest_ = code_.old[index].guest;
      if (f_.is_watchful) {
        const Instruction& next = code_.old[*end];
        finish_watchful(*run, index, *end, next.is_first ? next.guest : f_.blocks[block.successors[0]].guest);
      } else {
        redo(fork(run->check_for_nans(), false), code_.old[index].live_flags);
        run->commit();
      }
      index = *end;
    }
    close(parts_.back(), block.successors);
    return std::move(parts_);
  }

  std::vector<bool> guarded_;
  Copier code_;
  Function& f_;
  std::vector<bool> can_end_;
  std::vector<BlockId> parts_;
  std::vector<BlockId> fallbacks_;
  int32_t guest_ = 0;
};

}  // namespace

void speculate_floats(Function& function) {
  if (!function.has_vectors || std::ranges::none_of(function.instructions, depends_on_mxcsr)) return;
  // A Redo must pass on the live flags.
  eliminate_dead_flags(function);
  Speculator(function).run();
}

}  // namespace transom::ir
