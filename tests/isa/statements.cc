#include "tests/isa/statements.h"

namespace transom::isa {

const std::vector<std::vector<Form>>& everyday() {
  static const std::vector<std::vector<Form>> groups = {
      select_forms({"cmp", "test"}),
      select_forms({"add", "sub", "and", "or", "xor"}),
      select_forms({"add", "sub", "inc", "dec", "neg", "not", "adc", "sbb", "imul"}),
      select_forms({"mov"}),
      select_forms({"movzx", "movsx", "movsxd", "lea"}),
      select_forms({"shl", "shr", "sar", "rol", "ror", "bt"}),
      select_forms({"cmov*", "set*"}),
  };
  return groups;
}

void StatementWriter::constant() {
  const int target = hot();
  if (random_.one_in(4)) return emit(MNEMONIC(XOR), {reg(target, 32), reg(target, 32)});
  emit(MNEMONIC(MOV), {reg(target), imm(static_cast<int64_t>(edge_integer(random_, 64)))});
}

void StatementWriter::neighbouring_accesses() {
  const int64_t size = random_.pick({4, 8});
  const int64_t step = random_.pick({size, size, -size});
  const bool stores = random_.one_in(2);
  int64_t offset = size * random_.between(-2, 2);
  for (int64_t count = random_.between(2, 4); count > 0; --count, offset += step) {
    const ZydisEncoderOperand value = reg(hot(), 8 * size);
    const ZydisEncoderOperand place = mem(context_.pointer, offset, size);
    stores ? emit(MNEMONIC(MOV), {place, value}) : emit(MNEMONIC(MOV), {value, place});
    if (random_.one_in(3)) emit_from(random_.pick_from(everyday()));
  }
}

void StatementWriter::division() {
  const unsigned bits = random_.pick({32, 64});
  const int divisor = hot();
  if (divisor == kRdx || divisor == kRax) return;
  // Positive and not zero, so that nothing faults.
  emit(MNEMONIC(SHR), {reg(divisor, bits), imm(random_.between(1, bits - 1))});
  emit(MNEMONIC(OR), {reg(divisor, bits), imm(1)});
  const bool is_signed = random_.one_in(2);
  is_signed ? emit(bits == 32 ? MNEMONIC(CDQ) : MNEMONIC(CQO))
            : emit(MNEMONIC(XOR), {reg(kRdx, 32), reg(kRdx, 32)});
  emit(is_signed ? MNEMONIC(IDIV) : MNEMONIC(DIV), {reg(divisor, bits)});
}

void StatementWriter::string_operation() {
  for (const int name : {kRcx, kRsi, kRdi}) emit(MNEMONIC(PUSH), {reg(name)});
  for (const int name : {kRsi, kRdi})
    emit(MNEMONIC(MOV), {reg(name, 32), imm(kDataAddress + 8 * random_.between(-4, 4))});
  emit(MNEMONIC(MOV), {reg(kRcx, 32), imm(random_.below(9))});
  code_.emit(random_.pick({MNEMONIC(MOVSB), MNEMONIC(MOVSQ), MNEMONIC(STOSB), MNEMONIC(STOSQ)}), {},
             ZYDIS_ATTRIB_HAS_REP);
  for (const int name : {kRdi, kRsi, kRcx}) emit(MNEMONIC(POP), {reg(name)});
}

void StatementWriter::pushed_flags() {
  if (context_.undefined_flags != 0) return;
  emit(MNEMONIC(PUSHFQ));
  emit(MNEMONIC(POP), {reg(hot())});
}

}  // namespace transom::isa
