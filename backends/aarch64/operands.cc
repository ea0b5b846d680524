#include "backends/aarch64/operands.h"

#include <utility>

#include "backends/aarch64/immediates.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

void absorb_shift(ValueMap& values, Inst& inst, Value value) {
  const ir::Instruction& shift = values[value];
  inst.modifier = forms_of_shift(shift.op).modifier;
  inst.amount = shift_count(values, shift).value_or(0);
  inst.m = values.use(shift.args[0]);
}

bool is_complement(const ValueMap& values, Value value, unsigned size) {
  const ir::Instruction& source = values[value];
  const uint64_t ones = ir::low_bits(8 * size);
  return source.op == Op::kXor && source.size >= size &&
         (values.constant_of(source.args[1]).value_or(0) & ones) == ones && values.can_absorb(value, Op::kXor);
}

}  // namespace

ShiftForms forms_of_shift(Op shift) {
  switch (shift) {
    case Op::kShl: return {Modifier::kLsl, kLslv};
    case Op::kShr: return {Modifier::kLsr, kLsrv};
    case Op::kSar: return {Modifier::kAsr, kAsrv};
    case Op::kRor: return {Modifier::kRor, kRorv};
    default: fail("not a shift");
  }
}

std::optional<uint8_t> shift_count(const ValueMap& values, const ir::Instruction& shift) {
  const auto count = values.constant_of(shift.args[1]);
  return count ? std::optional<uint8_t>(*count & (8 * shift.size - 1)) : std::nullopt;
}

bool is_absorbable_shift(const ValueMap& values, Value value, unsigned size, bool allow_rotation) {
  const ir::Instruction& shift = values[value];
  const bool is_shift = has(shift.op, ir::kShift) && (allow_rotation || shift.op != Op::kRor);
  const bool fits =
      shift.size == size || (shift.op == Op::kShl && size == 4 && shift_count(values, shift).value_or(32) < 32);
  return is_shift && fits && shift_count(values, shift) && values.can_absorb(value, shift.op);
}

std::optional<Modifier> absorbable_extension(const ValueMap& values, Value value, unsigned size) {
  const ir::Instruction& field = values[value];
  const bool is_signed = field.op == Op::kExtractSigned && field.size >= size;
  if ((field.op != Op::kExtract && !is_signed) || field.aux != 0) return std::nullopt;
  if ((field.imm != 8 && field.imm != 16 && field.imm != 32) || !values.can_absorb(value, field.op))
    return std::nullopt;
  if (field.imm == 8) return is_signed ? Modifier::kSxtb : Modifier::kUxtb;
  if (field.imm == 16) return is_signed ? Modifier::kSxth : Modifier::kUxth;
  return is_signed ? Modifier::kSxtw : Modifier::kUxtw;
}

Inst arithmetic(CodeBuilder& code, ValueMap& values, Opcode opcode, unsigned size, Reg first, Value second) {
  Inst inst = {.opcode = opcode, .size = static_cast<uint8_t>(size), .n = first};
  const ir::Instruction& source = values[second];
  if (const auto known = values.constant_of(second)) {
    code.set_immediate(inst, *known);
    return inst;
  }
  const bool shifted = is_absorbable_shift(values, second, size, false);
  const unsigned count = shifted && source.op == Op::kShl ? shift_count(values, source).value_or(0) : 0;
  const Value inner = count >= 1 && count <= 4 ? source.args[0] : second;
  const auto extension = first == kZeroReg ? std::nullopt : absorbable_extension(values, inner, size);
  if (extension) {
    inst.modifier = *extension;
    inst.amount = inner == second ? 0 : count;
    inst.m = values.use(values[inner].args[0]);
  } else if (shifted) {
    absorb_shift(values, inst, second);
  } else {
    inst.m = values.use(second);
  }
  return inst;
}

Inst logical(CodeBuilder& code, ValueMap& values, Opcode opcode, const ir::Instruction& instruction) {
  const uint8_t size = instruction.size;
  Value a = instruction.args[0];
  Value b = instruction.args[1];
  Inst inst = {.opcode = opcode, .size = size};
  if (const auto known = values.constant_of(b)) {
    const uint64_t mask = *known & ir::low_bits(8 * size);
    if (opcode == kEor && mask == ir::low_bits(8 * size))
      return {.opcode = kOrn, .size = size, .n = kZeroReg, .m = values.use(a)};
    inst.n = values.use(a);
    if (is_logical_immediate(mask, size)) {
      inst.imm = static_cast<int64_t>(mask);
    } else {
      inst.m = code.constant(mask);
    }
    return inst;
  }
  const bool may_complement = opcode != kAnds;
  if ((may_complement && is_complement(values, a, size)) || is_absorbable_shift(values, a, size, true))
    std::swap(a, b);
  if (may_complement && is_complement(values, b, size)) {
    inst.opcode = opcode == kAnd ? kBic : opcode == kOrr ? kOrn : kEon;
    b = values[b].args[0];
  }
  inst.n = values.use(a);
  if (is_absorbable_shift(values, b, size, true)) {
    absorb_shift(values, inst, b);
  } else {
    inst.m = values.use(b);
  }
  return inst;
}

}  // namespace transom::aarch64
