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
// In guest instructions. A slow-path run that fails is computed again in software, all of it.
constexpr unsigned kLongestRun = 160;
constexpr unsigned kLongestSlowPathRun = 32;
constexpr unsigned kLongestGap = 12;

bool is_load(Op op) { return has(op, kFaults) && !has(op, kWrites); }

int cost_of_check(const Instruction& result) { return takes_scalars(result) ? 1 : 2; }

// Other ops pass a quiet NaN on as x86 does, and raise the invalid flag for any other.
bool may_spoil_quiet_nan(const Instruction& instruction) {
  const unsigned negated = instruction.aux & kNegateLast;
  return instruction.op == Op::kFloatMulAdd ||
         (instruction.op == Op::kFloatAdd && negated != 0 && negated != kNegateLast);
}

}  // namespace

FloatRun::FloatRun(Copier& code, uint32_t start, std::span<const Outlook> outlooks, unsigned repairs)
    : code_(code),
      f_(code.f),
      outlooks_(outlooks),
      start_(start),
      repairs_(repairs),
      first_(code.end_before()) {
  notes_.push_back({});
}

std::optional<uint32_t> FloatRun::extend() {
  struct {
    int saving = 0;
    std::optional<uint32_t> end = std::nullopt;
    Value appended = kNoValue;
    size_t stores = 0;
  } best = {.appended = first_};
  const unsigned longest = !f_.may_replay ? 1 : f_.is_slow_path ? kLongestSlowPathRun : kLongestRun;
  unsigned length = 0;
  unsigned gap = kLongestGap - kLongestLeadIn;
  for (uint32_t index = start_; add(index);) {
    if (gains_by_run(f_, code_.old[index])) gap = 0;
    if (!outlooks_[++index].can_end) continue;
    if (gap == 0 && (f_.is_slow_path || saving_ >= best.saving))
      best = {saving_, index, code_.end_before(), stores_.size()};
    if (++length == longest || ++gap + outlooks_[index].distance > kLongestGap) break;
  }
  f_.instructions.resize(best.appended);
  stores_.resize(best.stores);
  return best.end;
}

void FloatRun::extend_to(uint32_t end) {
  for (uint32_t index = start_; index < end; ++index) add(index);
}

Value FloatRun::check_for_nans() {
  if (f_.is_slow_path &&
      std::none_of(f_.instructions.begin() + first_, f_.instructions.end(), may_spoil_quiet_nan))
    return kNoValue;
  std::array<Scratch<Value>, 2> scalars;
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
    Scratch<Value>& values = scalars[size / 8];
    if (packed[size / 8] != kNoValue) values.push_back(emit(Op::kFloatAnyNan, size, {packed[size / 8]}));
    for (uint32_t i = 0; i < values.size(); i += 2)
      exact =
          emit(Op::kFloatIsExact, size, {values[i], values[std::min<size_t>(i + 1, values.size() - 1)], exact});
  }
  return exact;
}

Value FloatRun::emit(Op op, unsigned size, std::array<Value, 3> args) {
  return code_.append(Instruction{
      .op = op, .size = static_cast<uint8_t>(size), .args = args, .guest = code_.old[start_].guest});
}

uint8_t FloatRun::doubt_of_arguments(const Instruction& instruction) {
  uint8_t doubt = kCertain;
  for (const Value argument : instruction.args) {
    if (argument < first_) continue;
    const uint8_t other = note(argument).doubt;
    if (other != kCertain) doubt = doubt == kCertain || doubt == other ? other : uint8_t{kOpaque};
  }
  return doubt;
}

void FloatRun::make_part_of_run(Instruction& instruction, uint32_t index) const {
  instruction.guest = code_.old[start_].guest;
  instruction.live_flags = code_.old[start_].live_flags;
  instruction.is_first = index == start_;
}

bool FloatRun::add_store(uint32_t index) {
  Instruction& store = code_.copy_to(stores_, index);
  make_part_of_run(store, index);
  if (store.op == Op::kStoreFlags) return true;
  const Instruction& source = f_[store.args[0]];
  const bool is_vector = slot_type(store.aux) == 'v';
  const bool has_home = store.aux < kFirstStateSlot;
  const bool is_first = std::exchange(pending_[store.aux], store.args[0]) == kNoValue;
  if (has_home && is_vector && !is_whole_load(source)) saving_ += 2;
  if (has_home && is_first) saving_ -= 2;
  if (source.op != Op::kVectorConstant && !std::exchange(waits_[store.aux], true))
    ++(is_vector ? vectors_ : integers_);
  return vectors_ <= kMostVectors && integers_ <= kMostIntegers;
}

// Or any other op that gives a NaN for a NaN.
void FloatRun::add_arithmetic(const Instruction& instruction) {
  const bool scalar = takes_scalars(instruction);
  const Value result = f_.value_of(instruction);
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
  notes_.push_back({.doubt = size, .needs_check = true});
}

bool FloatRun::add_computation(uint32_t index) {
  const Op op = code_.old[index].op;
  if (!is_pure(op) && !is_load(op) && !reads_floats(op))
    return op == Op::kFloatConclude || code_.old[code_.old[index].args[0]].op == Op::kFloatConclude;
  Instruction& instruction = code_.copy(index);
  make_part_of_run(instruction, index);
  if (is_load(op)) instruction.replay = f_.may_replay;
  if (is_float(op)) instruction.aux |= kUnchecked;
  if (is_arithmetic(op) || chooses_float(op) || op == Op::kFloatNarrow) instruction.imm |= repairs_;
  if (reads_floats(op) || op == Op::kShuffle) bypass_merges(f_, instruction, first_);
  if (f_.has_x86_floats) {
    notes_.push_back({});
    return true;
  }
  const uint8_t doubt = doubt_of_arguments(instruction);
  // Whichever quiet NaN they get, these raise the same flags.
  const bool is_indifferent = reads_floats(op) && doubt == instruction.size && op != Op::kFloatFromLanes;
  if (doubt != kCertain && !is_pure(op) && !is_indifferent) return false;
  if (is_arithmetic(op) || (op == Op::kFloatWiden && doubt == 4) || (op == Op::kFloatNarrow && doubt == 8)) {
    add_arithmetic(instruction);
    return true;
  }
  const bool drops_nans =
      compares_floats(op) || op == Op::kCompareFloat || op == Op::kFloatToInteger || op == Op::kFloatToLanes;
  if (doubt == kCertain || drops_nans) {
    notes_.push_back({});
    return true;
  }
  const bool keeps_lanes =
      op == Op::kFloatRound || chooses_float(op) ||
      (doubt > kOpaque && op == Op::kShuffle && moves_lanes(pattern_of(f_, instruction), doubt));
  notes_.push_back({.doubt = keeps_lanes ? doubt : uint8_t{kOpaque}});
  return true;
}

// Returns false for an instruction that ends the run.
bool FloatRun::add(uint32_t index) {
  const Instruction& instruction = code_.old[index];
  switch (instruction.op) {
    case Op::kStoreContext:
    case Op::kStoreFlags: return add_store(index);
    // This matters only where the host raises a flag that fails the run.
    case Op::kFloatRank: code_.place(index, code_.place_of(instruction.args[0])); return true;
    case Op::kLoadContext:
      if (instruction.aux == kFlagsSlot) return false;
      if (pending_[instruction.aux] != kNoValue) {
        code_.place(index, pending_[instruction.aux]);
        return true;
      }
      [[fallthrough]];
    case Op::kConstant:
    case Op::kAddress:
      make_part_of_run(code_.copy(index), index);
      notes_.push_back({});
      return true;
    default: return add_computation(index);
  }
}

}  // namespace transom::ir
