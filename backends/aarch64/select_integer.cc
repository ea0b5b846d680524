// Selection of the pure integer ops, each absorbing what AArch64's operands can express.
#include <bit>
#include <utility>

#include "backends/aarch64/immediates.h"
#include "backends/aarch64/selector.h"

namespace transom::aarch64 {
namespace {

using ir::Op;
using ir::Value;
using enum Opcode;

std::optional<uint8_t> shift_count(const Selector& s, const ir::Instruction& shift) {
  const auto count = s.constant_of(shift.args[1]);
  return count ? std::optional<uint8_t>(*count & (8 * shift.size - 1)) : std::nullopt;
}

bool is_absorbable_shift(const Selector& s, Value value, unsigned size, bool allow_rotation) {
  const ir::Instruction& shift = s[value];
  const bool is_shift = shift.op >= Op::kShl && shift.op <= (allow_rotation ? Op::kRor : Op::kSar);
  const bool fits =
      shift.size == size || (shift.op == Op::kShl && size == 4 && shift_count(s, shift).value_or(32) < 32);
  return is_shift && fits && shift_count(s, shift) && s.can_absorb(value, shift.op);
}

void absorb_shift(Selector& s, Inst& inst, Value value) {
  const ir::Instruction& shift = s[value];
  inst.modifier = Modifier(static_cast<uint8_t>(shift.op) - static_cast<uint8_t>(Op::kShl));
  inst.amount = shift_count(s, shift).value_or(0);
  inst.m = s.use(shift.args[0]);
}

std::optional<Modifier> absorbable_extension(const Selector& s, Value value, unsigned size) {
  const ir::Instruction& field = s[value];
  const bool is_signed = field.op == Op::kExtractSigned && field.size >= size;
  if ((field.op != Op::kExtract && !is_signed) || field.aux != 0) return std::nullopt;
  if ((field.imm != 8 && field.imm != 16 && field.imm != 32) || !s.can_absorb(value, field.op))
    return std::nullopt;
  const Modifier byte = is_signed ? Modifier::kSxtb : Modifier::kUxtb;
  return Modifier(static_cast<uint8_t>(byte) + std::countr_zero(field.imm / 8));
}

bool is_complement(const Selector& s, Value value, unsigned size) {
  const ir::Instruction& source = s[value];
  const uint64_t ones = ir::low_bits(8 * size);
  return source.op == Op::kXor && source.size >= size &&
         (s.constant_of(source.args[1]).value_or(0) & ones) == ones && s.can_absorb(value, Op::kXor);
}

class IntegerSelector {
 public:
  IntegerSelector(Selector& s, const ir::Instruction& instruction)
      : s_(s), i_(instruction), a_(instruction.args[0]), b_(instruction.args[1]), size_(instruction.size) {}

  Reg select() {
    switch (i_.op) {
      case Op::kAddress: return s_.add_immediate(s_.page_of(i_.imm), static_cast<int64_t>(i_.imm & 0xfff));
      case Op::kAdd: return add();
      case Op::kSub:
        return is_product(b_) ? multiply(kMsub, s_[b_], a_)
                              : finish(s_.arithmetic(kSub, size_, s_.use(a_), b_));
      case Op::kAddCarry: return with_carry(kAdc, FlagTracker::Form::kDirect);
      case Op::kSubBorrow: return with_carry(kSbc, FlagTracker::Form::kInverted);
      case Op::kMul: return product();
      case Op::kMulHigh: return plain(kUmulh);
      case Op::kMulHighSigned: return plain(kSmulh);
      case Op::kDiv: return divide();
      case Op::kDivSigned: return plain(kSdiv);
      case Op::kAnd: return bit_and();
      case Op::kOr: return finish(s_.logical(kOrr, i_));
      case Op::kXor: return finish(s_.logical(kEor, i_));
      case Op::kShl:
      case Op::kShr:
      case Op::kSar:
      case Op::kRor: return shift();
      case Op::kFunnel:
        return finish({.opcode = kExtr, .size = size_, .amount = i_.aux, .n = s_.use(a_), .m = s_.use(b_)});
      case Op::kExtract: return extract(a_, i_.aux, i_.imm);
      case Op::kExtractSigned: return field(kSbfx, size_, a_, i_.aux, i_.imm);
      case Op::kInsert: return insert();
      case Op::kLeadingZeros: return plain(kClz);
      case Op::kReverseBits: return plain(kRbit);
      case Op::kReverseBytes: return plain(kRev);
      case Op::kCountOnes: return plain(kCountOnes);
      case Op::kDeposit: return plain(kDeposit);
      case Op::kGather: return plain(kGather);
      case Op::kCrc32c: return plain(kCrc32c);
      case Op::kSelect: return choose();
      case Op::kTest: return s_.flags().truth(a_, ir::Condition(i_.aux));
      default: require(false, "no selection for this op"); return kNoReg;
    }
  }

 private:
  Reg finish(Inst inst) {
    inst.d = s_.new_gpr();
    return s_.emit(inst);
  }

  Reg plain(Opcode opcode) {
    return finish(
        {.opcode = opcode, .size = size_, .n = s_.use(a_), .m = b_ == ir::kNoValue ? kNoReg : s_.use(b_)});
  }

  Reg field(Opcode opcode, uint8_t size, Value source, unsigned first_bit, unsigned bits) {
    return finish({.opcode = opcode,
                   .size = size,
                   .amount = static_cast<uint8_t>(first_bit),
                   .n = s_.use(source),
                   .imm = bits});
  }

  [[nodiscard]] bool is_product(Value value) const {
    return s_[value].op == Op::kMul && s_[value].size == size_ && s_[value].uses == 1 &&
           s_.can_absorb(value, Op::kMul);
  }

  Reg add() {
    if (auto known = s_.constant_of(b_)) {
      for (; s_[a_].size >= size_ && s_[a_].op == Op::kAdd && s_.constant_of(s_[a_].args[1]) &&
             s_.can_absorb(a_, Op::kAdd);
           a_ = s_[a_].args[0]) {
        *known += s_[s_[a_].args[1]].imm;
      }
      return s_.add_immediate(s_.use(a_), ir::sign_extend(*known, 8 * size_), size_);
    }
    if (is_product(a_) || is_absorbable_shift(s_, a_, size_, false) || absorbable_extension(s_, a_, size_))
      std::swap(a_, b_);
    return is_product(b_) ? multiply(kMadd, s_[b_], a_) : finish(s_.arithmetic(kAdd, size_, s_.use(a_), b_));
  }

  Reg with_carry(Opcode opcode, FlagTracker::Form form) {
    const Inst inst = {.opcode = opcode, .size = size_, .n = s_.use(a_), .m = s_.use(b_)};
    s_.flags().load_carry(i_.args[2], form);
    return finish(inst);
  }

  // The value that a 64-bit operand extends from 32 bits, if it is one.
  [[nodiscard]] Value narrow_source(Value value, Modifier extension) const {
    if (absorbable_extension(s_, value, 8) == extension) return s_[value].args[0];
    return s_[value].width <= (extension == Modifier::kUxtw ? 32 : 31) ? value : ir::kNoValue;
  }

  Reg multiply(Opcode opcode, const ir::Instruction& product, Value addend) {
    Value n = product.args[0];
    Value m = product.args[1];
    for (const Modifier extension : {Modifier::kUxtw, Modifier::kSxtw}) {
      if (opcode != kMadd || size_ != 8) break;
      const Value narrow_n = narrow_source(n, extension);
      const Value narrow_m = narrow_source(m, extension);
      if (narrow_n == ir::kNoValue || narrow_m == ir::kNoValue) continue;
      opcode = extension == Modifier::kUxtw ? kUmaddl : kSmaddl;
      n = narrow_n;
      m = narrow_m;
    }
    return finish({.opcode = opcode,
                   .size = size_,
                   .n = s_.use(n),
                   .m = s_.use(m),
                   .a = addend == ir::kNoValue ? kZeroReg : s_.use(addend)});
  }

  Reg product() {
    const uint64_t less = (s_.constant_of(b_).value_or(0) - 1) & ir::low_bits(8 * size_);
    if (!std::has_single_bit(less)) return multiply(kMadd, i_, ir::kNoValue);
    return finish({.opcode = kAdd,
                   .size = size_,
                   .amount = static_cast<uint8_t>(std::countr_zero(less)),
                   .n = s_.use(a_),
                   .m = s_.use(a_)});
  }

  Reg divide() {
    const Value n = narrow_source(a_, Modifier::kUxtw);
    const Value m = narrow_source(b_, Modifier::kUxtw);
    if (n == ir::kNoValue || m == ir::kNoValue) return plain(kUdiv);
    return finish({.opcode = kUdiv, .size = 4, .n = s_.use(n), .m = s_.use(m)});
  }

  Reg bit_and() {
    const uint64_t mask = s_.constant_of(b_).value_or(0) & ir::low_bits(8 * size_);
    if (mask != 0 && std::has_single_bit(mask + 1)) return extract(a_, 0, std::bit_width(mask));
    return finish(s_.logical(kAnd, i_));
  }

  Reg extract(Value source, unsigned first_bit, unsigned bits) {
    const ir::Instruction& shift = s_[source];
    if ((shift.op == Op::kShr || shift.op == Op::kSar) && shift_count(s_, shift)) {
      const unsigned from = first_bit + shift_count(s_, shift).value_or(0);
      if (from + bits <= 8U * shift.size && s_.can_absorb(source, shift.op))
        return field(kUbfx, 8, shift.args[0], from, bits);
    }
    if (first_bit == 0 && bits == 32) return finish({.opcode = kMove, .size = 4, .n = s_.use(source)});
    return field(kUbfx, 8, source, first_bit, bits);
  }

  Reg shift() {
    constexpr Opcode kByRegister[] = {kLslv, kLsrv, kAsrv, kRorv};
    const auto count = shift_count(s_, i_);
    if (!count) return plain(kByRegister[static_cast<unsigned>(i_.op) - static_cast<unsigned>(Op::kShl)]);
    const unsigned rest = 8 * size_ - *count;
    if (i_.op == Op::kRor)
      return finish({.opcode = kExtr, .size = size_, .amount = *count, .n = s_.use(a_), .m = s_.use(a_)});
    if (i_.op != Op::kShl && s_[a_].op == Op::kShl && s_[a_].size == size_) {
      const unsigned raised = shift_count(s_, s_[a_]).value_or(64);
      if (raised <= *count && s_.can_absorb(a_, Op::kShl))
        return field(i_.op == Op::kShr ? kUbfx : kSbfx, size_, s_[a_].args[0], *count - raised, rest);
    }
    if (i_.op != Op::kShl) return field(i_.op == Op::kShr ? kUbfx : kSbfx, size_, a_, *count, rest);
    const ir::Instruction& source = s_[a_];
    if (!absorbable_extension(s_, a_, size_)) return field(kUbfiz, size_, a_, *count, rest);
    return field(source.op == Op::kExtract ? kUbfiz : kSbfiz, size_, source.args[0], *count,
                 std::min<unsigned>(rest, source.imm));
  }

  Reg insert() {
    Inst inst = {.opcode = kBfi, .amount = i_.aux, .imm = static_cast<int64_t>(i_.imm)};
    if (i_.aux == 0 && s_[b_].imm >= i_.imm && s_.can_absorb(b_, Op::kExtract)) {
      inst.opcode = kBfxil;
      inst.amount = s_[b_].aux;
      b_ = s_[b_].args[0];
    }
    inst.n = s_.use(b_);
    inst.a = s_.use(a_);
    return finish(inst);
  }

  Reg choose() {
    Value if_true = b_;
    Value if_false = i_.args[2];
    const uint64_t ones = ir::low_bits(8 * size_);
    const auto opcode_for = [&](Value value) {
      const uint64_t known = s_.constant_of(value).value_or(0) & ones;
      return known == 1 ? kCsinc : known == ones ? kCsinv : kCsel;
    };
    const bool swapped = opcode_for(if_true) != kCsel;
    if (swapped) std::swap(if_true, if_false);
    Inst inst = {.opcode = opcode_for(if_false), .size = size_, .n = s_.use(if_true)};
    inst.m = inst.opcode == kCsel ? s_.use(if_false) : kZeroReg;
    inst.cond = s_.condition(a_);
    if (swapped) inst.cond = invert(inst.cond);
    return finish(inst);
  }

  Selector& s_;
  const ir::Instruction& i_;
  Value a_;
  Value b_;
  uint8_t size_;
};

}  // namespace

void Selector::set_immediate(Inst& inst, uint64_t number) {
  const auto value = static_cast<uint64_t>(ir::sign_extend(number, 8 * inst.size));
  const bool negated = !is_arithmetic_immediate(value);
  if (inst.n == kZeroReg || (negated && !is_arithmetic_immediate(-value))) {
    inst.m = constant(number & ir::low_bits(8 * inst.size));
    return;
  }
  // Adding a negative number and subtracting its negation set the same flags.
  if (negated)
    inst.opcode = inst.opcode == kAdd    ? kSub
                  : inst.opcode == kSub  ? kAdd
                  : inst.opcode == kAdds ? kSubs
                                         : kAdds;
  inst.imm = static_cast<int64_t>(negated ? -value : value);
}

Reg Selector::add_immediate(Reg base, int64_t number, unsigned size) {
  if (number == 0 && size == 8) return base;
  const uint64_t magnitude = number < 0 ? -static_cast<uint64_t>(number) : number;
  if (magnitude < (1 << 24) && !is_arithmetic_immediate(magnitude)) {
    base = add_immediate(base, number - number % 0x1000, size);
    number %= 0x1000;
  }
  Inst inst = {.opcode = kAdd, .size = static_cast<uint8_t>(size), .n = base};
  set_immediate(inst, number);
  inst.d = new_gpr();
  return emit(inst);
}

Inst Selector::arithmetic(Opcode opcode, unsigned size, Reg first, Value second) {
  Inst inst = {.opcode = opcode, .size = static_cast<uint8_t>(size), .n = first};
  const ir::Instruction& source = (*this)[second];
  if (const auto known = constant_of(second)) {
    set_immediate(inst, *known);
    return inst;
  }
  const bool shifted = is_absorbable_shift(*this, second, size, false);
  const unsigned count = shifted && source.op == Op::kShl ? shift_count(*this, source).value_or(0) : 0;
  const Value inner = count >= 1 && count <= 4 ? source.args[0] : second;
  const auto extension = first == kZeroReg ? std::nullopt : absorbable_extension(*this, inner, size);
  if (extension) {
    inst.modifier = *extension;
    inst.amount = inner == second ? 0 : count;
    inst.m = use((*this)[inner].args[0]);
  } else if (shifted) {
    absorb_shift(*this, inst, second);
  } else {
    inst.m = use(second);
  }
  return inst;
}

Inst Selector::logical(Opcode opcode, const ir::Instruction& instruction) {
  const uint8_t size = instruction.size;
  Value a = instruction.args[0];
  Value b = instruction.args[1];
  Inst inst = {.opcode = opcode, .size = size};
  if (const auto known = constant_of(b)) {
    const uint64_t mask = *known & ir::low_bits(8 * size);
    if (opcode == kEor && mask == ir::low_bits(8 * size))
      return {.opcode = kOrn, .size = size, .n = kZeroReg, .m = use(a)};
    inst.n = use(a);
    if (is_logical_immediate(mask, size)) {
      inst.imm = static_cast<int64_t>(mask);
    } else {
      inst.m = constant(mask);
    }
    return inst;
  }
  const bool may_complement = opcode != kAnds;
  if ((may_complement && is_complement(*this, a, size)) || is_absorbable_shift(*this, a, size, true))
    std::swap(a, b);
  if (may_complement && is_complement(*this, b, size)) {
    inst.opcode = opcode == kAnd ? kBic : opcode == kOrr ? kOrn : kEon;
    b = (*this)[b].args[0];
  }
  inst.n = use(a);
  if (is_absorbable_shift(*this, b, size, true)) {
    absorb_shift(*this, inst, b);
  } else {
    inst.m = use(b);
  }
  return inst;
}

Reg Selector::set_if(Cond cond, Reg into) {
  return emit({.opcode = kCsinc,
               .size = 4,
               .cond = invert(cond),
               .d = into == kNoReg ? new_gpr() : into,
               .n = kZeroReg,
               .m = kZeroReg});
}

Cond Selector::condition(Value truth) {
  const ir::Instruction& source = (*this)[truth];
  if (can_absorb(truth, Op::kTest)) return flags_.test(source.args[0], ir::Condition(source.aux));
  Inst inst = can_absorb(truth, Op::kAnd) ? logical(kAnds, source)
                                          : Inst{.opcode = kSubs, .n = use(truth), .m = kZeroReg};
  inst.d = kZeroReg;
  clobber_nzcv();
  emit(inst);
  return Cond::kNe;
}

Reg select_integer(Selector& selector, const ir::Instruction& instruction) {
  return IntegerSelector(selector, instruction).select();
}

}  // namespace transom::aarch64
