// How the flag tracker computes each kind of leaf.
#include "backends/aarch64/flag_tracker.h"
#include "backends/aarch64/immediates.h"
#include "backends/aarch64/selector.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

constexpr unsigned kSavedParity = 4;
constexpr unsigned kSavedAdjust = 5;
constexpr Reg kParityReg = gpr(abi::kParityRegister);
constexpr Reg kAdjustReg = gpr(abi::kAdjustRegister);

uint8_t register_size(const ir::Instruction& leaf) { return leaf.size == 8 ? 8 : 4; }

}  // namespace

void FlagTracker::set_nzcv(Inst inst, Value leaf, FlagMask valid, Form form, Value parity_leaf) {
  clobber();
  s_.emit(inst);
  for (unsigned flag = 0; flag < 4; ++flag) state.in_nzcv[flag] = (valid >> flag & 1) != 0 ? leaf : kNoValue;
  state.form = form;
  if (inst.d == kParityReg) state.in_parity = parity_leaf;
}

void FlagTracker::compare_floats(Value leaf) {
  const ir::Instruction& source = s_[leaf];
  set_nzcv({.opcode = source.aux == 0 ? kFcmp : kFcmpe,
            .size = source.size,
            .n = s_.use(source.args[0]),
            .m = s_.use(source.args[1])},
           leaf, kNzcv, Form::kFloat);
}

void FlagTracker::compute(Value leaf, FlagMask mask, Form form, Value parity_leaf) {
  const ir::Instruction& source = s_[leaf];
  switch (source.op) {
    case Op::kCompareFloat: return compare_floats(leaf);
    case Op::kLogicFlags: return compute_logic(leaf, mask, form, parity_leaf);
    case Op::kAddFlags:
    case Op::kSubFlags: return compute_sum(leaf, mask, parity_leaf == leaf);
    case Op::kCarryFlags: {
      const Value result = source.args[0];
      const ir::Instruction& sum = s_[result];
      const bool adds = sum.op == Op::kAddCarry;
      Inst inst = {
          .opcode = adds ? kAdcs : kSbcs, .size = sum.size, .n = s_.use(sum.args[0]), .m = s_.use(sum.args[1])};
      const Form polarity = adds ? Form::kDirect : Form::kInverted;
      load_carry(sum.args[2], polarity);
      inst.d = s_.is_selected(result) ? kZeroReg : s_.define(result, s_.new_gpr());
      return set_nzcv(inst, leaf, kNzcv, polarity);
    }
    default: require(false, "these flags cannot be computed");
  }
}

// Once the guest has overwritten it, undoing the operation is cheaper than keeping the operand on every path.
Reg FlagTracker::first_operand(const ir::Instruction& leaf) {
  const auto [a, b, result] = leaf.args;
  if (result == kNoValue || a == state.recovered || a == b || s_.is_at_hand(a) || !s_.is_selected(result) ||
      !s_.is_at_hand(result))
    return s_.use(a);
  Inst inst = s_.arithmetic(leaf.op == Op::kAddFlags ? kSub : kAdd, register_size(leaf), s_.use(result), b);
  inst.d = s_.new_gpr();
  if (leaf.size == 8) s_.define(state.recovered = a, inst.d);
  return s_.emit(inst);
}

void FlagTracker::compute_sum(Value leaf, FlagMask mask, bool with_parity) {
  const ir::Instruction& source = s_[leaf];
  const auto [a, b, result] = source.args;
  const bool adds = source.op == Op::kAddFlags;
  const Opcode opcode = adds ? kAdds : kSubs;
  const Form form = adds ? Form::kDirect : Form::kInverted;
  const unsigned bits = 8 * source.size;
  const auto known = s_.constant_of(b);
  const Reg first = first_operand(source);
  const Reg spare = with_parity ? kParityReg : kZeroReg;

  if (source.size >= 4) {
    Inst inst = s_.arithmetic(opcode, source.size, first, b);
    const bool gives_result = result != kNoValue && !s_.is_selected(result) && s_[result].width <= bits &&
                              (source.size == 8 || s_[result].size == 4 || s_[result].op == Op::kExtract);
    inst.d = gives_result && s_[result].op != Op::kConstant ? s_.define(result, s_.new_gpr()) : spare;
    return set_nzcv(inst, leaf, kNzcv, form, leaf);
  }
  if (!adds && (mask & (ir::kSign | ir::kOverflow)) == 0) {
    if (first == kZeroReg && !known && s_[b].width <= bits) {
      return set_nzcv({.opcode = kSubs, .size = 4, .d = spare, .n = first, .m = s_.use(b)}, leaf,
                      ir::kCarry | ir::kZero, form, leaf);
    }
    const Reg n = s_[a].width <= bits && s_.is_selected(a) && first == s_.use(a)
                      ? first
                      : s_.emit({.opcode = kUbfx, .size = 4, .d = s_.new_gpr(), .n = first, .imm = bits});
    Inst inst = {.opcode = kSubs, .size = 4, .d = spare, .n = n};
    if (known) {
      s_.set_immediate(inst, *known & ir::low_bits(bits));
    } else {
      inst.m = s_.use(b);
      inst.modifier = bits == 8 ? Modifier::kUxtb : Modifier::kUxth;
    }
    return set_nzcv(inst, leaf, ir::kCarry | ir::kZero, form, leaf);
  }
  // At the top of a register, narrow operands give the flags of their own width.
  const auto shift = static_cast<uint8_t>(32 - bits);
  const Reg n =
      s_.emit({.opcode = kUbfiz, .size = 4, .amount = shift, .d = s_.new_gpr(), .n = first, .imm = bits});
  const Reg m = known ? s_.constant(*known & ir::low_bits(bits)) : s_.use(b);
  set_nzcv({.opcode = opcode, .size = 4, .amount = shift, .d = kZeroReg, .n = n, .m = m}, leaf, kNzcv, form);
}

void FlagTracker::compute_logic(Value leaf, FlagMask mask, Form form, Value parity_leaf) {
  const ir::Instruction& source = s_[leaf];
  const Value value = source.args[0];
  const unsigned bits = 8 * source.size;
  const Reg spare = parity_leaf != kNoValue && parity_value(parity_leaf) == value ? kParityReg : kZeroReg;
  // `ands` clears C, which reads as no carry only in the direct form.
  const bool ands_will_do = (mask & ir::kCarry) == 0 || form != Form::kInverted;
  const bool is_whole =
      source.size >= 4 || s_[value].width < bits || (s_[value].width == bits && (mask & ir::kSign) == 0);
  const FlagMask valid = source.size >= 4 || s_[value].width < bits ? kNzcv : kNzcv & ~ir::kSign;

  if (is_whole && ands_will_do && s_.can_absorb(value, Op::kAnd) && s_[value].size == register_size(source)) {
    Inst inst = s_.logical(kAnds, s_[value]);
    inst.d = s_[value].uses > 1 ? s_.define(value, s_.new_gpr()) : spare;
    return set_nzcv(inst, leaf, valid, Form::kDirect, parity_leaf);
  }
  Reg reg = s_.use(value);
  if (!is_whole && ands_will_do && (mask & ir::kSign) == 0) {
    const auto field = static_cast<int64_t>(ir::low_bits(bits));
    return set_nzcv({.opcode = kAnds, .size = 4, .d = spare, .n = reg, .imm = field}, leaf, valid,
                    Form::kDirect, parity_leaf);
  }
  if (!is_whole) reg = s_.emit({.opcode = kSbfx, .size = 4, .d = s_.new_gpr(), .n = reg, .imm = bits});
  set_nzcv({.opcode = kSubs, .size = register_size(source), .d = spare, .n = reg, .m = kZeroReg}, leaf,
           is_whole ? valid : kNzcv, Form::kInverted, parity_leaf);
}

Value FlagTracker::parity_value(Value leaf) const {
  const ir::Instruction& source = s_[leaf];
  if (source.op == Op::kAddFlags || source.op == Op::kSubFlags) return source.args[2];
  return source.op == Op::kCompareFloat || source.op == Op::kPhi ? kNoValue : source.args[0];
}

void FlagTracker::save_parity_and_adjust() {
  if (s_[state.in_parity].op != Op::kPhi || state.saved_phi[kSavedParity] != kNoReg) return;
  state.saved_phi[kSavedParity] = s_.emit({.opcode = kMove, .d = s_.new_gpr(), .n = kParityReg});
  state.saved_phi[kSavedAdjust] = s_.emit({.opcode = kMove, .d = s_.new_gpr(), .n = kAdjustReg});
}

Reg FlagTracker::parity_word(Value leaf, Reg into) {
  const ir::Instruction& source = s_[leaf];
  if (source.op == Op::kPhi) {
    const Reg saved = state.saved_phi[kSavedParity];
    return s_.emit({.opcode = kMove, .d = into, .n = saved == kNoReg ? kParityReg : saved});
  }
  if (source.op == Op::kCompareFloat) return s_.set_if(test(leaf, Condition::kNoParity), into);
  const Value value = parity_value(leaf);
  if (value != kNoValue) return s_.copy_into(into, value);
  Inst inst =
      s_.arithmetic(source.op == Op::kAddFlags ? kAdd : kSub, 4, s_.use(source.args[0]), source.args[1]);
  inst.d = into;
  return s_.emit(inst);
}

Reg FlagTracker::adjust_word(Value leaf, Reg into) {
  const ir::Instruction& source = s_[leaf];
  switch (source.op) {
    case Op::kPhi: {
      const Reg saved = state.saved_phi[kSavedAdjust];
      return s_.emit({.opcode = kMove, .d = into, .n = saved == kNoReg ? kAdjustReg : saved});
    }
    case Op::kCompareFloat: return s_.emit({.opcode = kMove, .d = into, .n = kZeroReg});
    case Op::kParityFlags: return s_.copy_into(into, source.args[1]);
    default: break;
  }
  const bool has_carry = source.op == Op::kCarryFlags;
  const ir::Instruction& sum = has_carry ? s_[source.args[0]] : source;
  const Reg first = has_carry ? s_.use(sum.args[0]) : first_operand(sum);
  const auto known = s_.constant_of(sum.args[1]);
  if (!known) return s_.emit({.opcode = kEor, .size = 4, .d = into, .n = first, .m = s_.use(sum.args[1])});
  if ((*known & abi::kAdjustFlag) == 0) return s_.emit({.opcode = kMove, .d = into, .n = first});
  return s_.emit({.opcode = kEor, .size = 4, .d = into, .n = first, .imm = abi::kAdjustFlag});
}

Reg FlagTracker::parity_or_adjust(Value flags, Condition condition) {
  const Value leaf = leaf_of(flags, flags_read_by(condition));
  if (leaf == kNoValue) return s_.constant(1);
  const Opcode last = is_negated(condition) == (positive(condition) == Condition::kAdjust) ? kEon : kEor;
  Reg word = parity_word(leaf, s_.new_gpr());
  uint8_t position = 0;
  if (positive(condition) == Condition::kAdjust) {
    word = s_.emit(
        {.opcode = last, .size = 4, .d = s_.new_gpr(), .n = word, .m = adjust_word(leaf, s_.new_gpr())});
    position = 4;
  } else {
    for (const uint8_t shift : {4, 2, 1}) {
      word = s_.emit({.opcode = shift == 1 ? last : kEor,
                      .size = 4,
                      .modifier = Modifier::kLsr,
                      .amount = shift,
                      .d = s_.new_gpr(),
                      .n = word,
                      .m = word});
    }
  }
  return s_.emit({.opcode = kUbfx, .size = 4, .amount = position, .d = s_.new_gpr(), .n = word, .imm = 1});
}

}  // namespace transom::aarch64
