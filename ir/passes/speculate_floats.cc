// Checked arithmetic costs three or four host instructions more than plain arithmetic. But a NaN spreads
// through a chain of operations, so one check at the end of a RUN of guest instructions can stand for all:
//
//   the run, unchecked, storing nothing;  if its results are exact:  store to the context
//                                         else:                      the run as it was
//
// Until that branch the guest's state is still that of the run's start, so a load that faults is replayed from
// there. The sticky flags must not depend on a wrong NaN, so only arithmetic may look at what is unchecked.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "ir/passes/copier.h"
#include "ir/passes/passes.h"
#include "ir/vector.h"

namespace transom::ir {
namespace {

// What the run writes waits in temporary registers.
constexpr unsigned kMostVectors = 11;
constexpr unsigned kMostIntegers = 4;
// In guest instructions.
constexpr unsigned kLongestRun = 160;
constexpr unsigned kLongestGap = 12;

bool is_checked(const Instruction& instruction) {
  if (instruction.op == Op::kFloatNarrow) return instruction.size == 8;
  return instruction.op >= Op::kFloatAdd && instruction.op <= Op::kFloatMulAdd &&
         (instruction.aux & kAnyNan) == 0;
}

bool is_scalar(const Instruction& instruction) {
  return instruction.op == Op::kFloatToInteger ||
         (is_float(instruction.op) && (instruction.aux & kScalar) != 0);
}

bool is_load(const Instruction& instruction) {
  return has(instruction.op, kFaults) && !has(instruction.op, kWrites);
}

// Whether a value depends on unchecked arithmetic: not at all, as lanes of 4 or 8 bytes that are right unless
// they are NaNs, or in some other way.
enum Doubt : uint8_t { kCertain = 0, kOpaque = 1 };

struct Note {
  uint8_t doubt = kCertain;
  bool needs_check = false;
  Value covered_by = kNoValue;  // the first later result that is a NaN whenever this is
};

// Appends the unchecked form of as long a run as pays.
class Run {
 public:
  Run(Copier& code, uint32_t start) : code_(code), f_(code.f), start_(start), first_(code.end_before()) {}

  // Gives the end of the run in the old array, or nothing, having appended nothing, if no run pays.
  template <typename CanEnd>
  std::optional<uint32_t> extend(CanEnd can_end_at) {
    struct {
      int saving = 0;
      uint32_t end = 0;
      Value appended = kNoValue;
      size_t stores = 0;
    } best = {.appended = first_};
    unsigned length = 0;
    unsigned gap = 0;
    for (uint32_t index = start_; length < kLongestRun && gap <= kLongestGap && add(index);) {
      if (is_checked(code_.old[index])) gap = 0;
      if (!can_end_at(++index)) continue;
      if (gap == 0 && saving_ > best.saving) best = {saving_, index, code_.end_before(), stores_.size()};
      ++length;
      ++gap;
    }
    f_.instructions.resize(best.appended);
    stores_.resize(best.stores);
    return best.saving > 0 ? std::optional(best.end) : std::nullopt;
  }

  // Appends what tells whether all results are exact.
  Value check() {
    std::array<std::vector<Value>, 2> scalars;
    std::array<Value, 2> packed = {};
    const Value end = code_.end_before();
    for (Value value = first_; value < end; value = Value(value + 1)) {
      const Note& result = note(value);
      if (!result.needs_check || (result.covered_by != kNoValue && result.covered_by < end)) continue;
      Value& others = packed[result.doubt / 8];
      if (is_scalar(f_[value])) {
        scalars[result.doubt / 8].push_back(value);
      } else {
        others = others == kNoValue ? value : emit(Op::kFloatAnyNan, result.doubt, {others, value});
      }
    }
    Value exact = kNoValue;
    for (const unsigned size : {4, 8}) {
      std::vector<Value>& values = scalars[size / 8];
      if (packed[size / 8] != kNoValue) values.push_back(emit(Op::kFloatAnyNan, size, {packed[size / 8]}));
      for (size_t i = 0; i < values.size(); i += 2) {
        if (exact == kNoValue) exact = emit(Op::kFloatIsExact, size, {values[i++]});
        if (i == values.size()) break;
        exact = emit(Op::kFloatIsExact, size, {values[i], values[std::min(i + 1, values.size() - 1)], exact});
      }
    }
    return exact;
  }

  // Appends the stores to the context. Later passes drop those that others overwrite.
  void commit() {
    for (const Instruction& store : stores_) code_.append(store);
  }

  Value emit(Op op, unsigned size, std::array<Value, 3> args) {
    return code_.append(
        {.op = op, .size = static_cast<uint8_t>(size), .args = args, .guest = code_.old[start_].guest});
  }

 private:
  // Costs and savings are in halves of a host instruction.
  static int cost_of_check(const Instruction& result) { return is_scalar(result) ? 1 : 2; }

  Note& note(Value value) { return notes_[value < first_ ? 0 : value - first_ + 1]; }

  // The size of the low lane that an instruction takes from its second vector, if that is all that it does.
  [[nodiscard]] unsigned merged_bytes(const Instruction& instruction) const {
    if (instruction.op != Op::kShuffle) return 0;
    const Bytes pattern = pattern_of(f_, instruction);
    return pattern == merge_pattern(4) ? 4 : pattern == merge_pattern(8) ? 8 : 0;
  }

  [[nodiscard]] Value low_lane(Value value, unsigned size) const {
    return value >= first_ && merged_bytes(f_[value]) >= size ? f_[value].args[2] : value;
  }

  // No register sees the merges between, so they need not be made.
  void bypass_merges(Instruction& instruction) const {
    auto& args = instruction.args;
    if (is_scalar(instruction)) {
      for (Value& argument : args) argument = low_lane(argument, instruction.size);
    } else if (const unsigned size = merged_bytes(instruction); size != 0) {
      args[2] = low_lane(args[2], size);
      const unsigned earlier = args[1] >= first_ ? merged_bytes(f_[args[1]]) : 0;
      if (earlier != 0 && earlier <= size) args[1] = f_[args[1]].args[1];
    }
  }

  bool add_store(const Instruction& store) {
    stores_.push_back(store);
    if (store.op == Op::kStoreFlags) return true;
    const Op source = f_[store.args[0]].op;
    const bool is_vector = slot_type(store.aux) == 'v';
    const bool has_home = store.aux < kFirstStateSlot;
    const bool is_first = std::exchange(pending_[store.aux], store.args[0]) == kNoValue;
    if (has_home && is_vector && source != Op::kLoadVector) saving_ += 2;
    if (has_home && is_first) saving_ -= 2;
    if (source != Op::kVectorConstant && !std::exchange(waits_[store.aux], true))
      ++(is_vector ? vectors_ : integers_);
    return vectors_ <= kMostVectors && integers_ <= kMostIntegers;
  }

  [[nodiscard]] uint8_t doubt_of_arguments(const Instruction& instruction) {
    uint8_t doubt = kCertain;
    for (const Value argument : instruction.args) {
      const uint8_t other = note(argument).doubt;
      if (other != kCertain) doubt = doubt == kCertain || doubt == other ? other : uint8_t{kOpaque};
    }
    return doubt;
  }

  void add_arithmetic(Instruction instruction) {
    const bool scalar = is_scalar(instruction);
    const Value result = code_.end_before();
    for (const Value argument : instruction.args) {
      Note& source = note(argument);
      const bool covers = is_scalar(f_[argument]) || (!scalar && instruction.op != Op::kFloatWiden);
      if (!source.needs_check || source.covered_by != kNoValue || !covers || (instruction.aux & kUpper) != 0)
        continue;
      source.covered_by = result;
      saving_ += cost_of_check(f_[argument]);
    }
    if (is_checked(instruction)) saving_ += scalar ? 4 : 6;
    saving_ -= cost_of_check(instruction);
    const uint8_t size = instruction.op == Op::kFloatWiden    ? 8
                         : instruction.op == Op::kFloatNarrow ? 4
                                                              : instruction.size;
    instruction.aux |= kAnyNan;
    code_.append(instruction);
    notes_.push_back({.doubt = size, .needs_check = true});
  }

  // Returns false for an instruction that ends the run.
  bool add(uint32_t index) {
    Instruction instruction = code_.translated(index);
    const Op op = instruction.op;
    instruction.guest = code_.old[start_].guest;
    instruction.is_first = index == start_;
    instruction.replay = is_load(instruction);
    if (op == Op::kStoreContext || op == Op::kStoreFlags) return add_store(instruction);
    if (op == Op::kLoadContext && instruction.aux == kFlagsSlot) return false;
    if (op == Op::kLoadContext && pending_[instruction.aux] != kNoValue) {
      code_.place(index, pending_[instruction.aux]);
      return true;
    }
    if (!is_pure(op) && !is_load(instruction) && !is_float(op)) return false;

    bypass_merges(instruction);
    const uint8_t doubt = doubt_of_arguments(instruction);
    code_.place(index, code_.end_before());
    if (is_checked(instruction) || (op == Op::kFloatWiden && doubt == 4)) {
      if (doubt != kCertain && doubt != instruction.size) return false;
      add_arithmetic(instruction);
      return true;
    }
    if (doubt != kCertain && !is_pure(op)) return false;
    const bool keeps_lanes = doubt == kCertain || (doubt != kOpaque && op == Op::kShuffle &&
                                                   moves_lanes(pattern_of(f_, instruction), doubt));
    code_.append(instruction);
    notes_.push_back({.doubt = keeps_lanes ? doubt : uint8_t{kOpaque}});
    return true;
  }

  Copier& code_;
  Function& f_;
  uint32_t start_;
  Value first_;
  std::vector<Note> notes_ = {Note{}};  // the first is for all values from before the run
  std::vector<Instruction> stores_;
  std::array<Value, kSlots> pending_ = {};
  std::array<bool, kSlots> waits_ = {};
  unsigned vectors_ = 0;
  unsigned integers_ = 0;
  int saving_ = -5;
};

class Speculator {
 public:
  explicit Speculator(Function& function) : code_(function), f_(function), is_crossed_(code_.old.size()) {
    uint32_t earliest = code_.old.size();
    for (uint32_t index = code_.old.size(); index-- > 0;) {
      for (const Value argument : code_.old[index].args) {
        if (code_.old[argument].op > Op::kAddress) earliest = std::min<uint32_t>(earliest, argument);
      }
      is_crossed_[index] = earliest < index;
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
  // Whether the guest instruction that starts here has checked arithmetic.
  [[nodiscard]] bool starts_run(uint32_t index, uint32_t end) const {
    if (!code_.old[index].is_first) return false;
    do {
      if (is_checked(code_.old[index])) return true;
    } while (++index < end && !code_.old[index].is_first);
    return false;
  }

  BlockId new_block(int32_t guest, uint32_t predecessors) {
    f_.blocks.push_back({.predecessors = predecessors, .guest = guest});
    return f_.blocks.size() - 1;
  }

  void close(BlockId id, std::array<BlockId, 2> successors) {
    code_.close(id);
    f_.blocks[id].successors = successors;
  }

  // Gives the blocks of the usual way through what was this one.
  std::vector<BlockId> rebuild(BlockId id) {
    const Block block = f_.blocks[id];
    const auto can_end_at = [&](uint32_t index) {
      return !is_crossed_[index] && (code_.old[index].is_first || code_.old[index].op == Op::kJump);
    };
    std::vector<BlockId> parts = {id};
    for (uint32_t index = block.begin; index < block.end;) {
      std::optional<Run> run;
      const auto end =
          starts_run(index, block.end) ? run.emplace(code_, index).extend(can_end_at) : std::nullopt;
      if (!end) {
        code_.copy(index++);
        continue;
      }
      const Instruction& next = code_.old[*end];
      const BlockId commit = new_block(code_.old[index].guest, 1);
      const BlockId fallback = new_block(code_.old[index].guest, 1);
      const BlockId join = new_block(next.is_first ? next.guest : f_.blocks[block.successors[0]].guest, 2);
      run->emit(Op::kBranch, 8, {run->check()});
      close(parts.back(), {commit, fallback});
      run->commit();
      run->emit(Op::kJump, 8, {});
      close(commit, {join, kNoBlock});
      while (index < *end) code_.copy(index++);
      run->emit(Op::kJump, 8, {});
      close(fallback, {join, kNoBlock});
      parts.insert(parts.end(), {commit, join});
      fallbacks_.push_back(fallback);
    }
    close(parts.back(), block.successors);
    return parts;
  }

  Copier code_;
  Function& f_;
  std::vector<bool> is_crossed_;  // by a value that is defined before this instruction, and used by it or later
  std::vector<BlockId> fallbacks_;
};

}  // namespace

void speculate_floats(Function& function) {
  if (function.may_replay && function.has_vectors &&
      std::ranges::count_if(function.instructions, is_checked) > 1)
    Speculator(function).run();
}

}  // namespace transom::ir
