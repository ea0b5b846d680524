#include "backends/aarch64/conditions.h"

#include <bit>

#include "backends/aarch64/operands.h"
#include "backends/aarch64/vector/select.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

Inst bit_is_set(Reg reg, unsigned position) {
  return {.opcode = kTbnz, .amount = static_cast<uint8_t>(position), .n = reg};
}

}  // namespace

Value value_to_test(const Selection& s, const ir::Instruction& test) {
  const ir::Instruction& flags = s[test.args[0]];
  const Condition condition = positive(Condition(test.aux));
  const bool is_sum = flags.op == Op::kAddFlags || flags.op == Op::kSubFlags;
  const bool against_zero =
      flags.op == Op::kLogicFlags || (flags.op == Op::kSubFlags && s.values.constant_of(flags.args[1]) == 0);
  const Value value = against_zero ? flags.args[0] : is_sum ? flags.args[2] : kNoValue;
  if (condition == Condition::kSign || (against_zero && condition == Condition::kLess)) return value;
  if (condition != Condition::kEqual && !(against_zero && condition == Condition::kBelowOrEqual))
    return kNoValue;
  const ir::Instruction& tested = s[value];
  if (tested.op == Op::kAnd && tested.uses == 1 && !s.values.is_selected(value)) {
    if (!std::has_single_bit(s.values.constant_of(tested.args[1]).value_or(0)))
      return kNoValue;  // `tst` is as short
  }
  return flags.size >= 4 || tested.width <= 8 * flags.size ? value : kNoValue;
}

Inst branch_if(Selection& s, Value truth) {
  const ir::Instruction& source = s[truth];
  if (s.values.can_absorb(truth, Op::kXor) && s.values.constant_of(source.args[1]) == 1 &&
      s[source.args[0]].width <= 1) {
    return inverse(branch_if(s, source.args[0]));
  }
  if (s.values.can_absorb(truth, Op::kExtract) && source.imm == 1) {
    const ir::Instruction& shift = s[source.args[0]];
    const auto count =
        s.values.can_absorb(source.args[0], Op::kShr) ? s.values.constant_of(shift.args[1]) : std::nullopt;
    if (count && source.aux == 0) return bit_is_set(s.values.use(shift.args[0]), *count & (8 * shift.size - 1));
    return bit_is_set(s.values.use(source.args[0]), source.aux);
  }
  if (s.values.can_absorb(truth, Op::kAnd)) {
    const uint64_t mask = s.values.constant_of(source.args[1]).value_or(0) & ir::low_bits(8 * source.size);
    if (std::has_single_bit(mask)) return bit_is_set(s.values.use(source.args[0]), std::countr_zero(mask));
  }
  if (s.values.can_absorb(truth, Op::kFloatIsExact)) return branch_if_exact(s, truth);
  if (!s.values.can_absorb(truth, Op::kTest)) return {.opcode = kCbnz, .n = s.values.use(truth)};

  const auto condition = Condition(source.aux);
  // NZCV has neither of these, and may hold flags that are still needed.
  if ((flags_read_by(condition) & (ir::kParity | ir::kAdjust)) != 0 &&
      s[source.args[0]].op != Op::kCompareFloat)
    return {.opcode = kCbnz, .n = s.values.use(truth)};
  const Value value =
      s.flags.holds(source.args[0], flags_read_by(condition)) ? kNoValue : value_to_test(s, source);
  if (value == kNoValue) return {.opcode = kBCond, .cond = s.flags.test(source.args[0], condition)};
  const unsigned size = s[source.args[0]].size;
  Inst branch;
  if ((flags_read_by(condition) & ir::kZero) == 0) {
    branch = bit_is_set(s.values.use(value), 8 * size - 1);
  } else if (s[value].op == Op::kAnd && s[value].width <= 8 * size) {
    branch = inverse(branch_if(s, value));
  } else {
    branch = {.opcode = kCbz, .size = static_cast<uint8_t>(size == 8 ? 8 : 4), .n = s.values.use(value)};
  }
  return is_negated(condition) ? inverse(branch) : branch;
}

Cond select_condition(Selection& s, Value truth) {
  const ir::Instruction& source = s[truth];
  if (s.values.can_absorb(truth, Op::kTest)) return s.flags.test(source.args[0], ir::Condition(source.aux));
  Inst inst = s.values.can_absorb(truth, Op::kAnd)
                  ? logical(s.code, s.values, kAnds, source)
                  : Inst{.opcode = kSubs, .n = s.values.use(truth), .m = kZeroReg};
  inst.d = kZeroReg;
  s.flags.clobber();
  s.code.emit(inst);
  return Cond::kNe;
}

}  // namespace transom::aarch64
