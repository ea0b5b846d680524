#include "backends/aarch64/flag_tracker.h"

#include <bit>

namespace transom::aarch64 {
namespace {

using enum Opcode;

// ORDER: flag number i is bit i of an ir::FlagMask, and bit 28 + i of NZCV.
constexpr unsigned kV = 0;
constexpr unsigned kC = 1;
constexpr unsigned kZ = 2;
constexpr unsigned kN = 3;
constexpr unsigned kNzcvShift = 28;
static_assert(ir::kOverflow == 1 << kV && ir::kCarry == 1 << kC && ir::kZero == 1 << kZ &&
              ir::kSign == 1 << kN);
constexpr bool includes(FlagMask mask, unsigned flag) { return (mask >> flag & 1) != 0; }

}  // namespace

void FlagTracker::enter(Value phi, FlagMask live) {
  state.guest = phi;
  for (unsigned flag = 0; flag < 4; ++flag) state.in_nzcv[flag] = includes(live, flag) ? phi : kNoValue;
  if ((live & ~kNzcv) != 0) state.in_parity = state.in_adjust = phi;
}

Value FlagTracker::leaf_of(Value flags, FlagMask flag) const {
  const Value leaf = ir::flags_source(values_.source(), flags, flag);
  const Op op = values_[leaf].op;
  return op == Op::kUndefinedFlags || (op == Op::kLogicFlags && flag == ir::kAdjust) ? kNoValue : leaf;
}

FlagMask FlagTracker::find_leaves(Value flags, FlagMask mask, Leaves& leaves) const {
  FlagMask defined = 0;
  // Mostly one leaf decides them all, and then no flag has to search.
  flags = ir::flags_source(values_.source(), flags, mask & kNzcv);
  const Op op = values_[flags].op;
  if (op != Op::kStoreFlags && op != Op::kUndefinedFlags && flags != kNoValue) {
    for (unsigned flag = 0; flag < 4; ++flag) leaves[flag] = includes(mask, flag) ? flags : kNoValue;
    return mask & kNzcv;
  }
  for (unsigned flag = 0; flag < 4; ++flag) {
    leaves[flag] = includes(mask, flag) ? leaf_of(flags, 1 << flag) : kNoValue;
    if (leaves[flag] != kNoValue) defined |= 1 << flag;
  }
  return defined;
}

FlagMask FlagTracker::held(const Leaves& leaves) const {
  FlagMask mask = 0;
  for (unsigned flag = 0; flag < 4; ++flag)
    mask |= static_cast<int>(state.in_nzcv[flag] == leaves[flag]) << flag;
  return mask;
}

bool FlagTracker::holds(Value flags, FlagMask mask) const {
  Leaves leaves;
  const FlagMask defined = find_leaves(flags, mask, leaves);
  return (defined & ~held(leaves)) == 0;
}

bool FlagTracker::is_canonical(FlagMask mask) const {
  if (mask == 0) return true;
  if ((mask & kNzcv) != 0 && (state.form == Form::kFloat || !holds(state.guest, mask))) return false;
  if ((mask & ir::kCarry) != 0 && state.form != Form::kInverted && leaf_of(state.guest, ir::kCarry) != kNoValue)
    return false;
  const Value parity = (mask & ~kNzcv) != 0 ? leaf_of(state.guest, ir::kParity) : kNoValue;
  const Value adjust = (mask & ir::kAdjust) != 0 ? leaf_of(state.guest, ir::kAdjust) : kNoValue;
  return (parity == kNoValue || parity == state.in_parity) && (adjust == kNoValue || adjust == state.in_adjust);
}

Reg FlagTracker::read_host_flag(unsigned flag, bool complement) {
  constexpr Cond kIsSet[] = {Cond::kVs, Cond::kHs, Cond::kEq, Cond::kMi};
  if (flag == kC && state.form == Form::kInverted) complement = !complement;
  return code_.set_if(complement ? invert(kIsSet[flag]) : kIsSet[flag]);
}

void FlagTracker::clobber() {
  for (unsigned flag = 0; flag < 4; ++flag) {
    const Value leaf = state.in_nzcv[flag];
    if (values_[leaf].op == Op::kPhi && state.saved_phi[flag] == kNoReg)
      state.saved_phi[flag] = read_host_flag(flag, false);
  }
  const Value carry = state.in_nzcv[kC];
  if (values_[carry].op == Op::kCarryFlags && state.saved_carry_leaf != carry &&
      leaf_of(state.guest, ir::kCarry) == carry) {
    state.saved_carry_leaf = carry;
    state.saved_carry = read_host_flag(kC, false);
  }
  state.in_nzcv = {};
  state.form = Form::kInverted;
}

void FlagTracker::provide(FlagMask mask, Form form) {
  if (mask == 0) return;
  const Value parity = (mask & ~kNzcv) != 0 ? leaf_of(state.guest, ir::kParity) : kNoValue;
  const Value adjust = (mask & ir::kAdjust) != 0 ? leaf_of(state.guest, ir::kAdjust) : kNoValue;
  // In this order: adjust needs an operand that the result may overwrite, and a comparison gives parity for
  // free.
  if (adjust != kNoValue && adjust != state.in_adjust) {
    save_parity_and_adjust();
    adjust_word(adjust, gpr(abi::kAdjustRegister));
    state.in_adjust = adjust;
  }
  const bool lacks_parity = parity != kNoValue && parity != state.in_parity;
  if (lacks_parity) save_parity_and_adjust();
  const Op op = values_[parity].op;
  const bool parity_may_share = op != Op::kCompareFloat && op != Op::kPhi;
  if (lacks_parity && parity_may_share) provide_nzcv(state.guest, mask, form, parity);
  if (parity != kNoValue && parity != state.in_parity) {
    parity_word(parity, gpr(abi::kParityRegister));
    state.in_parity = parity;
  }
  provide_nzcv(state.guest, mask, form);
}

void FlagTracker::provide_nzcv(Value flags, FlagMask mask, Form form, Value parity_leaf) {
  Leaves leaves;
  mask = find_leaves(flags, mask, leaves);
  if (mask == 0) return;
  if ((mask & ~held(leaves)) != 0) assemble(leaves, mask, form, parity_leaf);
  if (state.form == Form::kFloat) convert_float();
  if (includes(mask, kC) && form != Form::kEither && form != state.form) invert_carry(mask);
}

// One leaf gives as many flags as it can; the others are inserted bit by bit.
void FlagTracker::assemble(const Leaves& leaves, FlagMask mask, Form form, Value parity_leaf) {
  const auto is_saved_carry = [&](unsigned flag) { return flag == kC && leaves[kC] == state.saved_carry_leaf; };
  Value base = kNoValue;
  for (const unsigned flag : {kV, kC, kN, kZ}) {
    if (includes(mask, flag) && values_[leaves[flag]].op != Op::kBitFlags && !is_saved_carry(flag))
      base = leaves[flag];
  }
  if (base == kNoValue && mask == (ir::kCarry | ir::kOverflow) && leaves[kC] == leaves[kV] &&
      form != Form::kDirect) {
    // Subtracting the least integer from 0 borrows and overflows.
    const Reg both = bit(leaves[kC], kC, false);
    return set_nzcv({.opcode = kSubs, .size = 4, .amount = 31, .d = kZeroReg, .n = kZeroReg, .m = both},
                    leaves[kC], mask, Form::kInverted);
  }

  FlagMask from_base = 0;
  const bool inverted = form != Form::kDirect;
  std::array<Reg, 4> bits = {};
  for (unsigned flag = 0; flag < 4; ++flag) {
    if (includes(mask, flag) && leaves[flag] == base) from_base |= 1 << flag;
    if (includes(mask & ~from_base, flag)) bits[flag] = bit(leaves[flag], flag, flag == kC && inverted);
  }
  if ((from_base & ~held(leaves)) != 0 && values_[base].op == Op::kPhi) {
    for (unsigned flag = 0; flag < 4; ++flag) {
      if (includes(from_base, flag)) bits[flag] = bit(base, flag, flag == kC && inverted);
    }
    from_base = 0;
  } else if ((from_base & ~held(leaves)) != 0) {
    compute(base, from_base, form, parity_leaf);
  }
  if (from_base == mask) return;

  if (state.form == Form::kFloat && from_base != 0) convert_float();
  const Form kept = state.form;
  clobber();
  insert_bits(bits, from_base != 0);
  state.in_nzcv = leaves;
  state.form = bits[kC] == kNoReg ? kept : inverted ? Form::kInverted : Form::kDirect;
  if (state.form == Form::kFloat) state.form = Form::kInverted;
}

void FlagTracker::insert_bits(const std::array<Reg, 4>& bits, bool keep_others) {
  if (!keep_others && bits == std::array{kNoReg, bits[kC], kNoReg, kNoReg}) {
    const bool is_clear = bits[kC] == kZeroReg;
    code_.emit({.opcode = is_clear ? kAdds : kSubs,
                .size = 4,
                .d = kZeroReg,
                .n = bits[kC],
                .m = is_clear ? kZeroReg : kNoReg,
                .imm = is_clear ? 0 : 1});
    return;
  }
  const bool has_rmif = code_.target().has(abi::FeatureLevel::kV85);
  Reg word = keep_others && !has_rmif ? code_.emit({.opcode = kReadNzcv, .d = code_.new_gpr()}) : kZeroReg;
  for (unsigned flag = 0; flag < 4; ++flag) {
    if (bits[flag] == kNoReg) continue;
    if (has_rmif) {
      code_.emit(
          {.opcode = kRmif, .amount = static_cast<uint8_t>(-flag & 63), .n = bits[flag], .imm = 1 << flag});
    } else {
      word = code_.emit({.opcode = kBfi,
                         .amount = static_cast<uint8_t>(kNzcvShift + flag),
                         .d = code_.new_gpr(),
                         .n = bits[flag],
                         .a = word,
                         .imm = 1});
    }
  }
  if (!has_rmif) code_.emit({.opcode = kWriteNzcv, .n = word});
}

Reg FlagTracker::bit(Value leaf, unsigned flag, bool complement) {
  const ir::Instruction& source = values_[leaf];
  Reg saved = kNoReg;
  if (source.op == Op::kBitFlags) {
    if (const auto known = values_.constant_of(source.args[0]))
      return code_.constant(*known ^ static_cast<int>(complement));
    if (complement && values_.can_absorb(source.args[0], Op::kTest)) {
      const ir::Instruction& test = values_[source.args[0]];
      return truth(test.args[0], negate(Condition(test.aux)));
    }
    saved = values_.use_not_zero_register(source.args[0]);
  } else if (state.in_nzcv[flag] != leaf && source.op == Op::kPhi) {
    saved = state.saved_phi[flag];
    require(saved != kNoReg, "a flag was lost");
  } else if (state.in_nzcv[flag] != leaf && flag == kC && leaf == state.saved_carry_leaf) {
    saved = state.saved_carry;
  } else {
    provide_nzcv(leaf, 1 << flag, Form::kEither);
    return read_host_flag(flag, complement);
  }
  return complement ? code_.emit({.opcode = kEor, .size = 4, .d = code_.new_gpr(), .n = saved, .imm = 1})
                    : saved;
}

void FlagTracker::invert_carry(FlagMask mask) {
  const Form inverse = state.form == Form::kDirect ? Form::kInverted : Form::kDirect;
  if (code_.target().has(abi::FeatureLevel::kV85)) {
    code_.emit({.opcode = kCfinv});
  } else if (mask == ir::kCarry) {
    const Value leaf = state.in_nzcv[kC];
    const Reg clear = code_.set_if(Cond::kLo);
    set_nzcv({.opcode = kSubs, .size = 4, .d = kZeroReg, .n = clear, .imm = 1}, leaf, mask, inverse);
  } else {
    const Reg word = code_.emit({.opcode = kReadNzcv, .d = code_.new_gpr()});
    code_.emit({.opcode = kWriteNzcv,
                .n = code_.emit({.opcode = kEor, .d = code_.new_gpr(), .n = word, .imm = abi::kHostC})});
  }
  state.form = inverse;
}

// x86 reports "unordered" as both equal and below, and clears sign and overflow.
void FlagTracker::convert_float() {
  state.form = Form::kInverted;
  if (code_.target().has(abi::FeatureLevel::kV85)) {
    code_.emit({.opcode = kAxflag});
    return;
  }
  const Reg ordered = code_.emit({.opcode = kAnd,
                                  .d = code_.new_gpr(),
                                  .n = code_.emit({.opcode = kReadNzcv, .d = code_.new_gpr()}),
                                  .imm = abi::kHostZ | abi::kHostC});
  const Reg unordered = code_.constant(abi::kHostZ);
  code_.emit({.opcode = kWriteNzcv,
              .n = code_.emit(
                  {.opcode = kCsel, .cond = Cond::kVs, .d = code_.new_gpr(), .n = unordered, .m = ordered})});
}

Cond FlagTracker::test(Value flags, Condition condition) {
  if (is_negated(condition)) return invert(test(flags, negate(condition)));
  const Value source = ir::flags_source(values_.source(), flags, flags_read_by(condition));
  const Op op = values_[source].op;
  if (op == Op::kCompareFloat && (condition == Condition::kBelow || condition == Condition::kBelowOrEqual ||
                                  condition == Condition::kParity)) {
    if (state.in_nzcv != Leaves{source, source, source, source} ||
        (condition == Condition::kParity && state.form != Form::kFloat)) {
      compare_floats(source);
    }
    if (state.form == Form::kFloat) {
      return condition == Condition::kParity  ? Cond::kVs
             : condition == Condition::kBelow ? Cond::kLt
                                              : Cond::kLe;
    }
  }
  if (condition == Condition::kParity || condition == Condition::kAdjust) {
    const Reg holds = parity_or_adjust(flags, condition);
    clobber();
    code_.emit({.opcode = kSubs, .size = 4, .d = kZeroReg, .n = holds});
    return Cond::kNe;
  }
  if (op == Op::kLogicFlags && condition == Condition::kBelowOrEqual) condition = Condition::kEqual;
  provide_nzcv(flags, flags_read_by(condition),
               condition == Condition::kBelowOrEqual ? Form::kInverted : Form::kEither);
  switch (condition) {
    case Condition::kOverflow: return Cond::kVs;
    case Condition::kBelow: return state.form == Form::kDirect ? Cond::kHs : Cond::kLo;
    case Condition::kEqual: return Cond::kEq;
    case Condition::kBelowOrEqual: return Cond::kLs;
    case Condition::kSign: return Cond::kMi;
    case Condition::kLess: return Cond::kLt;
    default: return Cond::kLe;
  }
}

Reg FlagTracker::truth(Value flags, Condition condition) {
  const FlagMask mask = flags_read_by(condition);
  if (!std::has_single_bit(mask)) return code_.set_if(test(flags, condition));
  const Value leaf = leaf_of(flags, mask);
  if (leaf == kNoValue) return code_.constant(is_negated(condition) ? 1 : 0);
  if (values_[leaf].op == Op::kCompareFloat && mask != ir::kAdjust) return code_.set_if(test(flags, condition));
  return (mask & kNzcv) != 0 ? bit(leaf, std::countr_zero(mask), is_negated(condition))
                             : parity_or_adjust(flags, condition);
}

void FlagTracker::load_carry(Value bit, Form form) {
  const ir::Instruction& source = values_[bit];
  if (source.op == Op::kTest && Condition(source.aux) == Condition::kBelow) {
    return provide_nzcv(source.args[0], ir::kCarry, form);
  }
  const Reg reg = values_.use_not_zero_register(bit);
  clobber();
  if (form == Form::kDirect) {
    code_.emit({.opcode = kSubs, .size = 4, .d = kZeroReg, .n = reg, .imm = 1});
  } else {
    code_.emit({.opcode = kSubs, .size = 4, .d = kZeroReg, .n = kZeroReg, .m = reg});
  }
}

}  // namespace transom::aarch64
