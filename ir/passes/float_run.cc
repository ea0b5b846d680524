#include "ir/passes/float_run.h"

#include <algorithm>
#include <utility>

#include "ir/passes/passes.h"
#include "ir/vector.h"

namespace transom::ir {
namespace {

// What the run writes waits in temporary registers.
constexpr unsigned kMostVectors = 12;
constexpr unsigned kMostIntegers = 4;
// In guest instructions. A watchful run that fails is computed again in software, all of it.
constexpr unsigned kLongestRun = 160;
constexpr unsigned kLongestWatchfulRun = 32;
constexpr unsigned kLongestGap = 12;

bool is_arithmetic(Op op) { return op >= Op::kFloatAdd && op <= Op::kFloatSqrt; }

bool is_load(const Instruction& instruction) {
  return has(instruction.op, kFaults) && !has(instruction.op, kWrites);
}

int cost_of_check(const Instruction& result) { return takes_scalars(result) ? 1 : 2; }

// Other ops pass a quiet NaN on as x86 does, and raise the invalid flag for any other.
bool may_spoil_quiet_nan(const Instruction& instruction) {
  const unsigned negated = instruction.aux & kNegateLast;
  return instruction.op == Op::kFloatMulAdd ||
         (instruction.op == Op::kFloatAdd && negated != 0 && negated != kNegateLast);
}

}  // namespace

bool gains_by_run(const Function& function, const Instruction& instruction) {
  const Op op = instruction.op;
  return (function.is_watchful ? is_float(op) && !compares_floats(op) : is_arithmetic(op)) &&
         (instruction.aux & kUnchecked) == 0;
}

FloatRun::FloatRun(Copier& code, uint32_t start, const std::vector<bool>& can_end)
    : code_(code), f_(code.f), can_end_(can_end), start_(start), first_(code.end_before()) {}

std::optional<uint32_t> FloatRun::extend() {
  struct {
    int saving = 0;
    std::optional<uint32_t> end = std::nullopt;
    Value appended = kNoValue;
    size_t stores = 0;
  } best = {.appended = first_};
  const unsigned longest = !f_.may_replay ? 1 : f_.is_watchful ? kLongestWatchfulRun : kLongestRun;
  unsigned length = 0;
  unsigned gap = kLongestGap - kLongestLeadIn;
  for (uint32_t index = start_; length < longest && gap <= kLongestGap && add(index);) {
    if (gains_by_run(f_, code_.old[index])) gap = 0;
    if (!can_end_[++index]) continue;
    if (gap == 0 && (f_.is_watchful || saving_ >= best.saving))
      best = {saving_, index, code_.end_before(), stores_.size()};
    ++length;
    ++gap;
  }
  f_.instructions.resize(best.appended);
  stores_.resize(best.stores);
  return best.end;
}

Value FloatRun::check_for_nans() {
  if (f_.is_watchful &&
      std::none_of(f_.instructions.begin() + first_, f_.instructions.end(), may_spoil_quiet_nan))
    return kNoValue;
  std::array<std::vector<Value>, 2> scalars;
  std::array<Value, 2> packed = {};
  const Value end = code_.end_before();
  for (Value value = first_; value < end; value = Value(value + 1)) {
    const Note& result = note(value);
    if (!result.needs_check || (result.covered_by != kNoValue && result.covered_by < end)) continue;
    Value& others = packed[result.doubt / 8];
    if (takes_scalars(f_[value])) {
      scalars[result.doubt / 8].push_back(value);
    } else {
      others = others == kNoValue ? value : emit(Op::kFloatAnyNan, result.doubt, {others, value});
    }
  }
  Value exact = kNoValue;
  for (const unsigned size : {4, 8}) {
    std::vector<Value>& values = scalars[size / 8];
    if (packed[size / 8] != kNoValue) values.push_back(emit(Op::kFloatAnyNan, size, {packed[size / 8]}));
    for (size_t i = 0; i < values.size(); i += 2)
      exact = emit(Op::kFloatIsExact, size, {values[i], values[std::min(i + 1, values.size() - 1)], exact});
  }
  return exact;
}

void FloatRun::commit() {
  // In order, upper halves can be stored in pairs.
  std::ranges::stable_sort(stores_, {}, [](const Instruction& store) {
    return store.op == Op::kStoreContext && store.aux >= kFirstStateSlot ? store.aux : 0;
  });
  for (const Instruction& store : stores_) code_.append(store);
}

Value FloatRun::emit(Op op, unsigned size, std::array<Value, 3> args) {
  return code_.append(
      {.op = op, .size = static_cast<uint8_t>(size), .args = args, .guest = code_.old[start_].guest});
}

uint8_t FloatRun::doubt_of_arguments(const Instruction& instruction) {
  uint8_t doubt = kCertain;
  for (const Value argument : instruction.args) {
    const uint8_t other = note(argument).doubt;
    if (other != kCertain) doubt = doubt == kCertain || doubt == other ? other : uint8_t{kOpaque};
  }
  return doubt;
}

bool FloatRun::add_store(const Instruction& store) {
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

// Or any other op that gives a NaN for a NaN.
void FloatRun::add_arithmetic(const Instruction& instruction) {
  const bool scalar = takes_scalars(instruction);
  const Value result = code_.end_before();
  for (const Value argument : instruction.args) {
    Note& source = note(argument);
    const bool covers = takes_scalars(f_[argument]) || (!scalar && instruction.op != Op::kFloatWiden);
    if (!source.needs_check || source.covered_by != kNoValue || !covers || (instruction.aux & kUpper) != 0)
      continue;
    source.covered_by = result;
    saving_ += cost_of_check(f_[argument]);
  }
  if (is_arithmetic(instruction.op)) saving_ += scalar ? 4 : 6;
  saving_ -= cost_of_check(instruction);
  const uint8_t size = instruction.op == Op::kFloatWiden    ? 8
                       : instruction.op == Op::kFloatNarrow ? 4
                                                            : instruction.size;
  code_.append(instruction);
  notes_.push_back({.doubt = size, .needs_check = true});
}

// Returns false for an instruction that ends the run.
bool FloatRun::add(uint32_t index) {
  Instruction instruction = code_.translated(index);
  const Op op = instruction.op;
  instruction.guest = code_.old[start_].guest;
  instruction.live_flags = code_.old[start_].live_flags;
  instruction.is_first = index == start_;
  instruction.replay = f_.may_replay && is_load(instruction);
  if (op == Op::kStoreContext || op == Op::kStoreFlags) return add_store(instruction);
  if (op == Op::kLoadContext && instruction.aux == kFlagsSlot) return false;
  if (op == Op::kLoadContext && pending_[instruction.aux] != kNoValue) {
    code_.place(index, pending_[instruction.aux]);
    return true;
  }
  // These matter only where the host raises a flag that fails the run.
  if (op == Op::kFloatRank || op == Op::kFloatFlush) {
    code_.place(index, instruction.args[0]);
    return true;
  }
  if (op == Op::kFloatConclude || code_.old[code_.old[index].args[0]].op == Op::kFloatConclude) return true;
  const bool reads_floats = is_float(op) || op == Op::kCompareFloat;
  if (!is_pure(op) && !is_load(instruction) && !reads_floats) return false;

  if (is_float(op)) instruction.aux |= kUnchecked;
  bypass_merges(f_, instruction, first_);
  const uint8_t doubt = doubt_of_arguments(instruction);
  // Whichever quiet NaN they get, these raise the same flags.
  const bool is_indifferent = reads_floats && doubt == instruction.size && op != Op::kFloatFromLanes;
  if (doubt != kCertain && !is_pure(op) && !is_indifferent) return false;
  code_.place(index, code_.end_before());
  if (is_arithmetic(op) || (op == Op::kFloatWiden && doubt == 4) || (op == Op::kFloatNarrow && doubt == 8)) {
    add_arithmetic(instruction);
    return true;
  }
  const bool keeps_lanes = op == Op::kFloatRound || (doubt > kOpaque && op == Op::kShuffle &&
                                                     moves_lanes(pattern_of(f_, instruction), doubt));
  const bool drops_nans =
      compares_floats(op) || op == Op::kCompareFloat || op == Op::kFloatToInteger || op == Op::kFloatToLanes;
  code_.append(instruction);
  notes_.push_back({.doubt = doubt == kCertain || drops_nans ? uint8_t{kCertain}
                             : keeps_lanes                   ? doubt
                                                             : uint8_t{kOpaque}});
  return true;
}

}  // namespace transom::ir
