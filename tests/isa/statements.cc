#include "tests/isa/statements.h"

namespace transom::isa {

static std::vector<std::vector<Form>> list_everyday(Mode mode) {
  return {
      select_forms({"cmp", "test"}, mode),
      select_forms({"add", "sub", "and", "or", "xor"}, mode),
      select_forms({"add", "sub", "inc", "dec", "neg", "not", "adc", "sbb", "imul"}, mode),
      select_forms({"mov"}, mode),
      select_forms({"movzx", "movsx*", "lea"}, mode),
      select_forms({"shl", "shr", "sar", "rol", "ror", "bt"}, mode),
      select_forms({"cmov*", "set*"}, mode),
  };
}

const std::vector<std::vector<Form>>& everyday(Mode mode) { return once_for_each_mode<list_everyday>(mode); }

void StatementWriter::constant() {
  const int target = hot();
  if (random_.one_in(4)) return emit(MNEMONIC(XOR), {reg(target, 32), reg(target, 32)});
  const auto number = static_cast<int64_t>(edge_integer(random_, 8 * word()));
  emit(MNEMONIC(MOV), {reg(target), imm(is_64_bit() ? number : static_cast<int32_t>(number))});
}

void StatementWriter::neighbouring_accesses() {
  const int64_t size = random_.pick<int64_t>({4, word()});
  const int64_t step = random_.pick({size, size, -size});
  const bool stores = random_.one_in(2);
  int64_t offset = size * random_.between(-2, 2);
  for (int64_t count = random_.between(2, 4); count > 0; --count, offset += step) {
    const ZydisEncoderOperand value = reg(hot(), 8 * size);
    const ZydisEncoderOperand place = mem(context_.pointer, offset, size);
    stores ? emit(MNEMONIC(MOV), {place, value}) : emit(MNEMONIC(MOV), {value, place});
    if (random_.one_in(3)) emit_everyday();
  }
}

void StatementWriter::division() {
  const unsigned bits = random_.pick<int64_t>({32, 8 * word()});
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
  code_.emit(random_.pick({MNEMONIC(MOVSB), is_64_bit() ? MNEMONIC(MOVSQ) : MNEMONIC(MOVSD), MNEMONIC(STOSB),
                           is_64_bit() ? MNEMONIC(STOSQ) : MNEMONIC(STOSD)}),
             {}, ZYDIS_ATTRIB_HAS_REP);
  for (const int name : {kRdi, kRsi, kRcx}) emit(MNEMONIC(POP), {reg(name)});
}

void StatementWriter::pushed_flags() {
  if (context_.undefined_flags != 0) return;
  emit(is_64_bit() ? MNEMONIC(PUSHFQ) : MNEMONIC(PUSHFD));
  emit(MNEMONIC(POP), {reg(hot())});
}

}  // namespace transom::isa
