// How the flag tracker computes each kind of leaf.
#include "backends/aarch64/flag_tracker.h"
#include "backends/aarch64/operands.h"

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
  code_.emit(inst);
  for (unsigned flag = 0; flag < 4; ++flag) state.in_nzcv[flag] = (valid >> flag & 1) != 0 ? leaf : kNoValue;
  state.form = form;
  if (inst.d == kParityReg) state.in_parity = parity_leaf;
}

void FlagTracker::compare_floats(Value leaf) {
  const ir::Instruction& source = values_[leaf];
  set_nzcv({.opcode = source.aux == 0 ? kFcmp : kFcmpe,
            .size = source.size,
            .n = values_.use(source.args[0]),
            .m = values_.use(source.args[1])},
           leaf, kNzcv, Form::kFloat);
}

void FlagTracker::compute(Value leaf, FlagMask mask, Form form, Value parity_leaf) {
  const ir::Instruction& source = values_[leaf];
  switch (source.op) {
    case Op::kCompareFloat: return compare_floats(leaf);
    case Op::kLogicFlags: return compute_logic(leaf, mask, form, parity_leaf);
    case Op::kAddFlags:
    case Op::kSubFlags: return compute_sum(leaf, mask, parity_leaf == leaf);
    case Op::kCarryFlags: {
      const Value result = source.args[0];
      const ir::Instruction& sum = values_[result];
      const bool adds = sum.op == Op::kAddCarry;
      Inst inst = {.opcode = adds ? kAdcs : kSbcs,
                   .size = sum.size,
                   .n = values_.use(sum.args[0]),
                   .m = values_.use(sum.args[1])};
      const Form polarity = adds ? Form::kDirect : Form::kInverted;
      load_carry(sum.args[2], polarity);
      inst.d = values_.is_selected(result) ? kZeroReg : values_.define(result, code_.new_gpr());
      return set_nzcv(inst, leaf, kNzcv, polarity);
    }
    default: require(false, "these flags cannot be computed");
  }
}

// Once the guest has overwritten it, undoing the operation is cheaper than keeping the operand on every path.
Reg FlagTracker::first_operand(const ir::Instruction& leaf) {
  const auto [a, b, result] = leaf.args;
  if (result == kNoValue || a == state.recovered || a == b || values_.is_available(a) ||
      !values_.is_selected(result) || !values_.is_available(result))
    return values_.use(a);
  Inst inst = arithmetic(code_, values_, leaf.op == Op::kAddFlags ? kSub : kAdd, register_size(leaf),
                         values_.use(result), b);
  inst.d = code_.new_gpr();
  if (leaf.size == 8) values_.define(state.recovered = a, inst.d);
  return code_.emit(inst);
}

void FlagTracker::compute_sum(Value leaf, FlagMask mask, bool with_parity) {
  const ir::Instruction& source = values_[leaf];
  const auto [a, b, result] = source.args;
  const bool adds = source.op == Op::kAddFlags;
  const Opcode opcode = adds ? kAdds : kSubs;
  const Form form = adds ? Form::kDirect : Form::kInverted;
  const unsigned bits = 8 * source.size;
  const auto known = values_.constant_of(b);
  const Reg first = first_operand(source);
  const Reg spare = with_parity ? kParityReg : kZeroReg;

  if (source.size >= 4) {
    Inst inst = arithmetic(code_, values_, opcode, source.size, first, b);
    const bool gives_result =
        result != kNoValue && !values_.is_selected(result) && values_[result].width <= bits &&
        (source.size == 8 || values_[result].size == 4 || values_[result].op == Op::kExtract);
    inst.d =
        gives_result && values_[result].op != Op::kConstant ? values_.define(result, code_.new_gpr()) : spare;
    return set_nzcv(inst, leaf, kNzcv, form, leaf);
  }
  if (!adds && (mask & (ir::kSign | ir::kOverflow)) == 0) {
    if (first == kZeroReg && !known && values_[b].width <= bits) {
      return set_nzcv({.opcode = kSubs, .size = 4, .d = spare, .n = first, .m = values_.use(b)}, leaf,
                      ir::kCarry | ir::kZero, form, leaf);
    }
    const Reg n = values_[a].width <= bits && values_.is_selected(a) && first == values_.use(a)
                      ? first
                      : code_.emit({.opcode = kUbfx, .size = 4, .d = code_.new_gpr(), .n = first, .imm = bits});
    Inst inst = {.opcode = kSubs, .size = 4, .d = spare, .n = n};
    if (known) {
      code_.set_immediate(inst, *known & ir::low_bits(bits));
    } else {
      inst.m = values_.use(b);
      inst.modifier = bits == 8 ? Modifier::kUxtb : Modifier::kUxth;
    }
    return set_nzcv(inst, leaf, ir::kCarry | ir::kZero, form, leaf);
  }
  // At the top of a register, narrow operands give the flags of their own width.
  const auto shift = static_cast<uint8_t>(32 - bits);
  const Reg n =
      code_.emit({.opcode = kUbfiz, .size = 4, .amount = shift, .d = code_.new_gpr(), .n = first, .imm = bits});
  const Reg m = known ? code_.constant(*known & ir::low_bits(bits)) : values_.use(b);
  set_nzcv({.opcode = opcode, .size = 4, .amount = shift, .d = kZeroReg, .n = n, .m = m}, leaf, kNzcv, form);
}

void FlagTracker::compute_logic(Value leaf, FlagMask mask, Form form, Value parity_leaf) {
  const ir::Instruction& source = values_[leaf];
  const Value value = source.args[0];
  const unsigned bits = 8 * source.size;
  const Reg spare = parity_leaf != kNoValue && parity_value(parity_leaf) == value ? kParityReg : kZeroReg;
  // `ands` clears C, which reads as no carry only in the direct form.
  const bool ands_will_do = (mask & ir::kCarry) == 0 || form != Form::kInverted;
  const bool is_whole = source.size >= 4 || values_[value].width < bits ||
                        (values_[value].width == bits && (mask & ir::kSign) == 0);
  const FlagMask valid = source.size >= 4 || values_[value].width < bits ? kNzcv : kNzcv & ~ir::kSign;

  if (is_whole && ands_will_do && values_.can_absorb(value, Op::kAnd) &&
      values_[value].size == register_size(source)) {
    Inst inst = logical(code_, values_, kAnds, values_[value]);
    inst.d = values_[value].uses > 1 ? values_.define(value, code_.new_gpr()) : spare;
    return set_nzcv(inst, leaf, valid, Form::kDirect, parity_leaf);
  }
  Reg reg = values_.use(value);
  if (!is_whole && ands_will_do && (mask & ir::kSign) == 0) {
    const auto field = static_cast<int64_t>(ir::low_bits(bits));
    return set_nzcv({.opcode = kAnds, .size = 4, .d = spare, .n = reg, .imm = field}, leaf, valid,
                    Form::kDirect, parity_leaf);
  }
  if (!is_whole) reg = code_.emit({.opcode = kSbfx, .size = 4, .d = code_.new_gpr(), .n = reg, .imm = bits});
  set_nzcv({.opcode = kSubs, .size = register_size(source), .d = spare, .n = reg, .m = kZeroReg}, leaf,
           is_whole ? valid : kNzcv, Form::kInverted, parity_leaf);
}

Value FlagTracker::parity_value(Value leaf) const {
  const ir::Instruction& source = values_[leaf];
  if (source.op == Op::kAddFlags || source.op == Op::kSubFlags) return source.args[2];
  return source.op == Op::kCompareFloat || source.op == Op::kPhi ? kNoValue : source.args[0];
}

void FlagTracker::save_parity_and_adjust() {
  if (values_[state.in_parity].op != Op::kPhi || state.saved_phi[kSavedParity] != kNoReg) return;
  state.saved_phi[kSavedParity] = code_.emit({.opcode = kMove, .d = code_.new_gpr(), .n = kParityReg});
  state.saved_phi[kSavedAdjust] = code_.emit({.opcode = kMove, .d = code_.new_gpr(), .n = kAdjustReg});
}

Reg FlagTracker::parity_word(Value leaf, Reg into) {
  const ir::Instruction& source = values_[leaf];
  if (source.op == Op::kPhi) {
    const Reg saved = state.saved_phi[kSavedParity];
    return code_.emit({.opcode = kMove, .d = into, .n = saved == kNoReg ? kParityReg : saved});
  }
  if (source.op == Op::kCompareFloat) return code_.set_if(test(leaf, Condition::kNoParity), into);
  const Value value = parity_value(leaf);
  if (value != kNoValue) return values_.copy_into(into, value);
  Inst inst = arithmetic(code_, values_, source.op == Op::kAddFlags ? kAdd : kSub, 4,
                         values_.use(source.args[0]), source.args[1]);
  inst.d = into;
  return code_.emit(inst);
}

Reg FlagTracker::adjust_word(Value leaf, Reg into) {
  const ir::Instruction& source = values_[leaf];
  switch (source.op) {
    case Op::kPhi: {
      const Reg saved = state.saved_phi[kSavedAdjust];
      return code_.emit({.opcode = kMove, .d = into, .n = saved == kNoReg ? kAdjustReg : saved});
    }
    case Op::kCompareFloat: return code_.emit({.opcode = kMove, .d = into, .n = kZeroReg});
    case Op::kParityFlags: return values_.copy_into(into, source.args[1]);
    default: break;
  }
  const bool has_carry = source.op == Op::kCarryFlags;
  const ir::Instruction& sum = has_carry ? values_[source.args[0]] : source;
  const Reg first = has_carry ? values_.use(sum.args[0]) : first_operand(sum);
  const auto known = values_.constant_of(sum.args[1]);
  if (!known)
    return code_.emit({.opcode = kEor, .size = 4, .d = into, .n = first, .m = values_.use(sum.args[1])});
  if ((*known & abi::kAdjustFlag) == 0) return code_.emit({.opcode = kMove, .d = into, .n = first});
  return code_.emit({.opcode = kEor, .size = 4, .d = into, .n = first, .imm = abi::kAdjustFlag});
}

Reg FlagTracker::parity_or_adjust(Value flags, Condition condition) {
  const Value leaf = leaf_of(flags, flags_read_by(condition));
  if (leaf == kNoValue) return code_.constant(1);
  const Opcode last = is_negated(condition) == (positive(condition) == Condition::kAdjust) ? kEon : kEor;
  Reg word = parity_word(leaf, code_.new_gpr());
  uint8_t position = 0;
  if (positive(condition) == Condition::kAdjust) {
    word = code_.emit(
        {.opcode = last, .size = 4, .d = code_.new_gpr(), .n = word, .m = adjust_word(leaf, code_.new_gpr())});
    position = 4;
  } else {
    for (const uint8_t shift : {4, 2, 1}) {
      word = code_.emit({.opcode = shift == 1 ? last : kEor,
                         .size = 4,
                         .modifier = Modifier::kLsr,
                         .amount = shift,
                         .d = code_.new_gpr(),
                         .n = word,
                         .m = word});
    }
  }
  return code_.emit(
      {.opcode = kUbfx, .size = 4, .amount = position, .d = code_.new_gpr(), .n = word, .imm = 1});
}

}  // namespace transom::aarch64
