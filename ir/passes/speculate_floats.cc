// Arranges for the host's arithmetic to count only where it is x86's. With runs as in float_run.h:
//
//   ordinary function:  at an entry, if MXCSR is emulated:   Redo
//                       a run;  if a result is a NaN:        Redo, from the start of the run
//   slow-path function: if MXCSR is not emulated:            a run that repairs its NaNs
//                       else a run;  on a trigger or a NaN:  a CAREFUL run, which repairs its flushing too
//                       on a trigger after that:             the same instructions, in software
//
// What fails one run is likely to fail the next, so for a while the thread starts with the careful one. A host
// with x86's floats needs no repairs. Code that is run only once has just the first attempt and the software.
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

// The last goes to software, which clears the host's flags. That is dear, so it must be rare.
constexpr uint64_t kCarefulRuns = 1 << 15;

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
      if (gains_by_run(f_, instruction)) return true;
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
                         .has_vector_loads = whole_.has_vector_loads});
    return f_.blocks.size() - 1;
  }

  void close(BlockId id, std::array<BlockId, 2> successors = {kNoBlock, kNoBlock}) {
    code_.close(id);
    f_.blocks[id].successors = successors;
    parts_.push_back(id);
  }

  BlockId new_fallback(uint32_t predecessors = 1) {
    return fallbacks_.emplace_back(new_block(guest_, predecessors));
  }

  void jump(BlockId from, BlockId to) {
    emit(Op::kJump);
    close(from, {to, kNoBlock});
  }

  void branch(BlockId from, Value truth, BlockId taken, BlockId otherwise) {
    emit(Op::kBranch, {truth});
    close(from, {taken, otherwise});
  }

  // Ends the last part with a branch to a new part or to a fallback, which it gives.
  BlockId fork(Value truth, bool falls_back_if, BlockId fallback = kNoBlock) {
    const BlockId usual = new_block(guest_);
    if (fallback == kNoBlock) fallback = new_fallback(0);
    ++f_.blocks[fallback].predecessors;
    branch(usual_way_.back(), truth, falls_back_if ? fallback : usual, falls_back_if ? usual : fallback);
    usual_way_.push_back(usual);
    return fallback;
  }

  void redo(BlockId fallback, FlagMask live_flags) {
    const uint64_t address = f_.address + guest_;
    emit(Op::kRedo,
         {f_.is_position_independent ? emit(f_.is_template ? Op::kRelocated : Op::kAddress, {}, 0, address)
                                     : f_.add_constant(address)},
         live_flags);
    close(fallback);
  }

  // The instructions of one run, in the old array, and the block where its forms meet.
  struct Stretch {
    uint32_t start;
    uint32_t end;
    BlockId join;
  };

  void finish(BlockId part, const Stretch& stretch) {
    ++f_.blocks[stretch.join].predecessors;
    jump(part, stretch.join);
  }

  // Gives the fallback that is taken if it fails.
  BlockId attempt_unchecked(const Stretch& stretch) {
    FloatRun run(code_, stretch.start, outlooks_);
    run.extend_to(stretch.end);
    const Value exact = run.check_for_nans();
    const Value events = emit(Op::kFloatEvents);
    // Only a head can be reached in two ways, and no value flows into one.
    const bool branches_twice = exact != kNoValue && outlooks_[stretch.start].can_end;
    const BlockId failed = exact == kNoValue || branches_twice
                               ? fork(events, true)
                               : fork(emit(Op::kSelect, {events, f_.add_constant(0), exact}), false);
    if (branches_twice) fork(exact, false, failed);
    run.commit();
    finish(usual_way_.back(), stretch);
    return failed;
  }

  void compute_unemulated(BlockId part, const Stretch& stretch) {
    FloatRun run(code_, stretch.start, outlooks_, kRepairNans);
    run.extend_to(stretch.end);
    run.commit();
    finish(part, stretch);
  }

  void attempt_carefully(BlockId part, const Stretch& stretch, BlockId failed) {
    FloatRun run(code_, stretch.start, outlooks_, kRepairNans | kRepairFlushing);
    run.extend_to(stretch.end);
    const BlockId passed = new_fallback();
    branch(part, emit(Op::kFloatEvents, {}, 1), failed, passed);
    run.commit();
    finish(passed, stretch);
  }

  void compute_in_software(BlockId part, const Stretch& stretch) {
    for (uint32_t index = stretch.start; index < stretch.end; ++index) code_.copy(index);
    finish(part, stretch);
  }

  void add_slow_path_forms(const Stretch& stretch) {
    if (!f_.may_replay || !outlooks_[stretch.start].can_end)
      return compute_in_software(attempt_unchecked(stretch), stretch);
    const Value careful_runs = emit(Op::kLoadCarefulRuns);
    const BlockId skipped = fork(careful_runs, true, new_block(guest_, 0));
    const BlockId failed = attempt_unchecked(stretch);
    if (f_.has_x86_floats) {
      compute_unemulated(fallbacks_.emplace_back(skipped), stretch);
      return compute_in_software(failed, stretch);
    }
    const BlockId careful = new_block(guest_, 2);
    const BlockId software = new_block(guest_, 2);
    emit(Op::kStoreCarefulRuns, {f_.add_constant(kCarefulRuns)});
    jump(failed, careful);

    fallbacks_.push_back(skipped);
    const BlockId counting = new_fallback();
    const BlockId unemulated = new_block(guest_);
    branch(skipped, emit(Op::kExtract, {careful_runs}, 31, 1), unemulated, counting);
    const Value fewer = emit(Op::kSub, {careful_runs, f_.add_constant(1)});
    emit(Op::kStoreCarefulRuns, {fewer});
    branch(counting, fewer, careful, software);
    attempt_carefully(fallbacks_.emplace_back(careful), stretch, software);
    compute_unemulated(fallbacks_.emplace_back(unemulated), stretch);
    compute_in_software(fallbacks_.emplace_back(software), stretch);
  }

  // Appends the run that starts here, if one pays, with its check. Gives its end in the old array.
  std::optional<uint32_t> add_run(uint32_t start) {
    FloatRun run(code_, start, outlooks_);
    const auto end = run.extend();
    if (!end) return std::nullopt;
    guest_ = code_.old[start].guest;
    if (f_.is_slow_path) {
      run.discard();
      const Instruction& next = code_.old[*end];
      const BlockId join = new_block(next.is_first ? next.guest : f_.blocks[whole_.successors[0]].guest, 0);
      add_slow_path_forms({start, *end, join});
      usual_way_.push_back(join);
    } else {
      const Value exact = run.check_for_nans();
      if (exact != kNoValue) redo(fork(exact, false), code_.old[start].live_flags);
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
