// Selection of the pure integer ops, each absorbing what AArch64's operands can express.
#include <bit>
#include <utility>

#include "backends/aarch64/conditions.h"
#include "backends/aarch64/operands.h"
#include "backends/aarch64/selection.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

class IntegerSelector {
 public:
  IntegerSelector(Selection& s, const ir::Instruction& instruction)
      : s_(s), i_(instruction), a_(instruction.args[0]), b_(instruction.args[1]), size_(instruction.size) {}

  Reg select() {
    switch (i_.op) {
      case Op::kAddress:
        return s_.code.add_immediate(s_.code.page_of(i_.imm), static_cast<int64_t>(i_.imm & 0xfff));
      case Op::kRelocated: return finish({.opcode = kAdrp, .imm = static_cast<int64_t>(i_.imm)});
      case Op::kAdd: return add();
      case Op::kSub:
        return is_product(b_) ? multiply(kMsub, s_[b_], a_)
                              : finish(arithmetic(s_.code, s_.values, kSub, size_, s_.values.use(a_), b_));
      case Op::kAddCarry: return with_carry(kAdc, FlagTracker::Form::kDirect);
      case Op::kSubBorrow: return with_carry(kSbc, FlagTracker::Form::kInverted);
      case Op::kMul: return product();
      case Op::kMulHigh: return plain(kUmulh);
      case Op::kMulHighSigned: return plain(kSmulh);
      case Op::kDiv: return divide();
      case Op::kDivSigned: return plain(kSdiv);
      case Op::kAnd: return bit_and();
      case Op::kOr: return finish(logical(s_.code, s_.values, kOrr, i_));
      case Op::kXor: return finish(logical(s_.code, s_.values, kEor, i_));
      case Op::kShl:
      case Op::kShr:
      case Op::kSar:
      case Op::kRor: return shift();
      case Op::kFunnel:
        return finish(
            {.opcode = kExtr, .size = size_, .amount = i_.aux, .n = s_.values.use(a_), .m = s_.values.use(b_)});
      case Op::kExtract: return extract(a_, i_.aux, i_.imm);
      case Op::kExtractSigned: return field(kSbfx, size_, a_, i_.aux, i_.imm);
      case Op::kInsert: return insert();
      case Op::kLeadingZeros: return plain(kClz);
      case Op::kReverseBits: return plain(kRbit);
      case Op::kReverseBytes: return plain(kRev);
      case Op::kCountOnes: return plain(kCountOnes);
      case Op::kCrc32c: return plain(kCrc32c);
      case Op::kSelect: return choose();
      case Op::kTest: return s_.flags.truth(a_, ir::Condition(i_.aux));
      default: require(false, "no selection for this op"); return kNoReg;
    }
  }

 private:
  Reg finish(Inst inst) {
    inst.d = s_.code.new_gpr();
    return s_.code.emit(inst);
  }

  Reg plain(Opcode opcode) {
    return finish({.opcode = opcode,
                   .size = size_,
                   .n = s_.values.use(a_),
                   .m = b_ == ir::kNoValue ? kNoReg : s_.values.use(b_)});
  }

  Reg field(Opcode opcode, uint8_t size, Value source, unsigned first_bit, unsigned bits) {
    return finish({.opcode = opcode,
                   .size = size,
                   .amount = static_cast<uint8_t>(first_bit),
                   .n = s_.values.use(source),
                   .imm = bits});
  }

  [[nodiscard]] bool is_product(Value value) const {
    return s_[value].op == Op::kMul && s_[value].size == size_ && s_[value].uses == 1 &&
           s_.values.can_absorb(value, Op::kMul);
  }

  Reg add() {
    if (auto known = s_.values.constant_of(b_)) {
      for (; s_[a_].size >= size_ && s_[a_].op == Op::kAdd && s_.values.constant_of(s_[a_].args[1]) &&
             s_.values.can_absorb(a_, Op::kAdd);
           a_ = s_[a_].args[0]) {
        *known += s_[s_[a_].args[1]].imm;
      }
      return s_.code.add_immediate(s_.values.use(a_), ir::sign_extend(*known, 8 * size_), size_);
    }
    if (is_product(a_) || is_absorbable_shift(s_.values, a_, size_, false) ||
        absorbable_extension(s_.values, a_, size_))
      std::swap(a_, b_);
    return is_product(b_) ? multiply(kMadd, s_[b_], a_)
                          : finish(arithmetic(s_.code, s_.values, kAdd, size_, s_.values.use(a_), b_));
  }

  Reg with_carry(Opcode opcode, FlagTracker::Form form) {
    const Inst inst = {.opcode = opcode, .size = size_, .n = s_.values.use(a_), .m = s_.values.use(b_)};
    s_.flags.load_carry(i_.args[2], form);
    return finish(inst);
  }

  // The value that a 64-bit operand extends from 32 bits, if it is one.
  [[nodiscard]] Value narrow_source(Value value, Modifier extension) const {
    if (absorbable_extension(s_.values, value, 8) == extension) return s_[value].args[0];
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
                   .n = s_.values.use(n),
                   .m = s_.values.use(m),
                   .a = addend == ir::kNoValue ? kZeroReg : s_.values.use(addend)});
  }

  Reg product() {
    const uint64_t less = (s_.values.constant_of(b_).value_or(0) - 1) & ir::low_bits(8 * size_);
    if (!std::has_single_bit(less)) return multiply(kMadd, i_, ir::kNoValue);
    return finish({.opcode = kAdd,
                   .size = size_,
                   .amount = static_cast<uint8_t>(std::countr_zero(less)),
                   .n = s_.values.use(a_),
                   .m = s_.values.use(a_)});
  }

  Reg divide() {
    const Value n = narrow_source(a_, Modifier::kUxtw);
    const Value m = narrow_source(b_, Modifier::kUxtw);
    if (n == ir::kNoValue || m == ir::kNoValue) return plain(kUdiv);
    return finish({.opcode = kUdiv, .size = 4, .n = s_.values.use(n), .m = s_.values.use(m)});
  }

  Reg bit_and() {
    const uint64_t mask = s_.values.constant_of(b_).value_or(0) & ir::low_bits(8 * size_);
    if (mask != 0 && std::has_single_bit(mask + 1)) return extract(a_, 0, std::bit_width(mask));
    return finish(logical(s_.code, s_.values, kAnd, i_));
  }

  Reg extract(Value source, unsigned first_bit, unsigned bits) {
    const ir::Instruction& shift = s_[source];
    if ((shift.op == Op::kShr || shift.op == Op::kSar) && shift_count(s_.values, shift)) {
      const unsigned from = first_bit + shift_count(s_.values, shift).value_or(0);
      if (from + bits <= 8U * shift.size && s_.values.can_absorb(source, shift.op))
        return field(kUbfx, 8, shift.args[0], from, bits);
    }
    if (first_bit == 0 && bits == 32) return finish({.opcode = kMove, .size = 4, .n = s_.values.use(source)});
    return field(kUbfx, 8, source, first_bit, bits);
  }

  Reg shift() {
    const auto count = shift_count(s_.values, i_);
    if (!count) return plain(forms_of_shift(i_.op).by_register);
    const unsigned rest = 8 * size_ - *count;
    if (i_.op == Op::kRor)
      return finish(
          {.opcode = kExtr, .size = size_, .amount = *count, .n = s_.values.use(a_), .m = s_.values.use(a_)});
    if (i_.op != Op::kShl && s_[a_].op == Op::kShl && s_[a_].size == size_) {
      const unsigned raised = shift_count(s_.values, s_[a_]).value_or(64);
      if (raised <= *count && s_.values.can_absorb(a_, Op::kShl))
        return field(i_.op == Op::kShr ? kUbfx : kSbfx, size_, s_[a_].args[0], *count - raised, rest);
    }
    if (i_.op != Op::kShl) return field(i_.op == Op::kShr ? kUbfx : kSbfx, size_, a_, *count, rest);
    const ir::Instruction& source = s_[a_];
    if (!absorbable_extension(s_.values, a_, size_)) return field(kUbfiz, size_, a_, *count, rest);
    return field(source.op == Op::kExtract ? kUbfiz : kSbfiz, size_, source.args[0], *count,
                 std::min<unsigned>(rest, source.imm));
  }

  Reg insert() {
    Inst inst = {.opcode = kBfi, .amount = i_.aux, .imm = static_cast<int64_t>(i_.imm)};
    if (i_.aux == 0 && s_[b_].imm >= i_.imm && s_.values.can_absorb(b_, Op::kExtract)) {
      inst.opcode = kBfxil;
      inst.amount = s_[b_].aux;
      b_ = s_[b_].args[0];
    }
    inst.n = s_.values.use(b_);
    inst.a = s_.values.use(a_);
    return finish(inst);
  }

  Reg choose() {
    Value if_true = b_;
    Value if_false = i_.args[2];
    const uint64_t ones = ir::low_bits(8 * size_);
    const auto opcode_for = [&](Value value) {
      const uint64_t known = s_.values.constant_of(value).value_or(0) & ones;
      return known == 1 ? kCsinc : known == ones ? kCsinv : kCsel;
    };
    const bool swapped = opcode_for(if_true) != kCsel;
    if (swapped) std::swap(if_true, if_false);
    Inst inst = {.opcode = opcode_for(if_false), .size = size_, .n = s_.values.use(if_true)};
    inst.m = inst.opcode == kCsel ? s_.values.use(if_false) : kZeroReg;
    inst.cond = select_condition(s_, a_);
    if (swapped) inst.cond = invert(inst.cond);
    return finish(inst);
  }

  Selection& s_;
  const ir::Instruction& i_;
  Value a_;
  Value b_;
  uint8_t size_;
};

}  // namespace

Reg select_integer(Selection& s, const ir::Instruction& instruction) {
  return IntegerSelector(s, instruction).select();
}

}  // namespace transom::aarch64
