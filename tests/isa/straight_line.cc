#include "tests/isa/straight_line.h"

#include <bit>

#include "tests/isa/preconditions.h"
#include "tests/isa/undefined.h"

namespace transom::isa {
namespace {

ZydisRegister hot_register(ZydisRegister name, Random& random, const Context& context) {
  const ZydisRegisterClass kind = ZydisRegisterGetClass(name);
  if (kind == ZYDIS_REGCLASS_XMM || kind == ZYDIS_REGCLASS_YMM || kind == ZYDIS_REGCLASS_MMX) {
    return ZydisRegisterEncode(kind, random.pick_from(context.hot) % (kind == ZYDIS_REGCLASS_MMX ? 8 : 16));
  }
  if (kind == ZYDIS_REGCLASS_X87) return ZydisRegisterEncode(kind, ZydisRegisterGetId(name) % 4);
  if (gpr_number(name) < 0 || (name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH)) return name;
  return reg(random.pick_from(context.hot), ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, name)).reg.value;
}

std::optional<Instruction> retarget(const Instruction& model, Random& random, const Hazards& hazards,
                                    Context& context, Assembler& code) {
  ZydisEncoderRequest request;
  if (ZYAN_FAILED(ZydisEncoderDecodedInstructionToEncoderRequest(&model, model.operands.data(),
                                                                 model.operand_count_visible, &request))) {
    return std::nullopt;
  }
  request.prefixes &= ZYDIS_ATTRIB_HAS_LOCK;
  for (size_t i = 0; i < request.operand_count; ++i) {
    const Operand& operand = model.operands[i];
    ZydisEncoderOperand& target = request.operands[i];
    if (&operand == model.memory_operand()) {
      const unsigned size = operand.size / 8;
      const bool is_atomic = request.prefixes != 0 || model.mnemonic == MNEMONIC(XCHG);
      const bool is_unaligned = hazards.unaligned && !is_atomic && random.one_in(16);
      target = random_place(random, context, code, size,
                            is_unaligned ? model.alignment(operand) : std::bit_ceil(size));
      request.address_size_hint = ZYDIS_ADDRESS_SIZE_HINT_NONE;
    } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
      if (model.has(ZYDIS_ATTRIB_IS_RELATIVE)) return std::nullopt;
      target.mem.base = hot_register(target.mem.base, random, context);
      target.mem.index = hot_register(target.mem.index, random, context);
    } else if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER &&
               operand.visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT) {
      target.reg.value = hot_register(target.reg.value, random, context);
    }
  }
  return Instruction::encode(request, code.mode());
}

bool fits(const Instruction& instruction, const Context& context) {
  const auto overwrites_reserved = [&](const Operand& operand) {
    if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER || !(operand.actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
      return false;
    const int number = gpr_number(operand.reg.value);
    return number == kRsp || number == context.pointer || number == context.counter;
  };
  return (instruction.cpu_flags->tested & context.undefined_flags) == 0 &&
         std::ranges::none_of(instruction.all_operands(), overwrites_reserved);
}

bool is_ordinary(const Operand& operand) {
  if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY) {
    return operand.visibility != ZYDIS_OPERAND_VISIBILITY_HIDDEN && operand.size <= 256;
  }
  if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) return true;
  const ZydisRegisterClass kind = ZydisRegisterGetClass(operand.reg.value);
  return kind != ZYDIS_REGCLASS_SEGMENT && kind != ZYDIS_REGCLASS_IP && kind != ZYDIS_REGCLASS_TABLE;
}

}  // namespace

void Context::note(const Instruction& instruction) {
  const FlagEffect effect = flag_effect(instruction);
  undefined_flags = (undefined_flags & ~effect.written) | effect.undefined;
}

bool is_straight_line(const Instruction& instruction) {
  switch (instruction.meta.category) {
    case ZYDIS_CATEGORY_INTERRUPT:
    case ZYDIS_CATEGORY_IO:
    case ZYDIS_CATEGORY_RDRAND:
    case ZYDIS_CATEGORY_RDWRFSGS:
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_SYSRET:
    case ZYDIS_CATEGORY_SYSTEM:
    case ZYDIS_CATEGORY_XSAVE: return false;
    default: break;
  }
  const bool may_fault = instruction.is(
      {MNEMONIC(DIV), MNEMONIC(IDIV), MNEMONIC(UD0), MNEMONIC(UD1), MNEMONIC(UD2), MNEMONIC(AAM), MNEMONIC(CLI),
       MNEMONIC(STI), MNEMONIC(LDMXCSR), MNEMONIC(VLDMXCSR), MNEMONIC(FLDCW), MNEMONIC(FLDENV)});
  const bool may_be_undefined =
      instruction.is({MNEMONIC(CPUID), MNEMONIC(FNSTSW), MNEMONIC(FNSTENV)}) || is_approximate(instruction) ||
      (instruction.operand_width == 16 && instruction.is({MNEMONIC(SHLD), MNEMONIC(SHRD), MNEMONIC(BSWAP)}));
  // Zydis's encoder likes 0F 0D for a NOP of two registers, which only Intel's processors accept.
  if (instruction.mnemonic == MNEMONIC(NOP) && instruction.opcode == 0x0d) return false;
  const Operand* memory = instruction.memory_operand();
  return !may_fault && !may_be_undefined && !instruction.has(ZYDIS_ATTRIB_IS_PRIVILEGED) &&
         is_comparable(instruction) && !(memory && reach_beyond(instruction, *memory) != 0) &&
         std::ranges::all_of(instruction.all_operands(), is_ordinary);
}

ZydisEncoderOperand random_place(Random& random, Context& context, Assembler& code, unsigned size,
                                 unsigned alignment) {
  // Mostly a few slots, so that accesses overlap.
  const int64_t reach = random.one_in(4) ? kDataReach - 64 : 16;
  const int64_t offset = random.between(-reach, reach - 1) & -static_cast<int64_t>(alignment);
  if (context.uses_lazy_page && random.one_in(4)) {
    return mem(context.pointer, LAZY_PAGE + kDataReach - kDataAddress + offset, size);
  }
  switch (random.below(8)) {
    case 0: return mem(-1, kDataAddress + offset, size);
    case 1: {
      ZydisEncoderOperand place = mem(-1, kDataAddress + offset, size);
      place.mem.base = ZYDIS_REGISTER_RIP;
      return place;
    }
    case 2: {
      if (alignment > 8) break;
      const int index = random.pick_from(context.hot);
      context.note(code.emit(MNEMONIC(AND), {reg(index, 32), imm(3)}));
      return mem(context.pointer, offset, size, index, std::max(alignment, random.pick({1U, 8U})));
    }
    case 3: {
      const int base = random.pick_from(context.hot);
      code.emit(MNEMONIC(LEA), {reg(base), mem(context.pointer, offset - 32)});
      return mem(base, 32, size);
    }
    case 4:
    case 5:
      if (alignment > 8) break;
      // The frame, or the red zone below it.
      return mem(kRsp, random.between(-40, context.frame_size - size) & -static_cast<int64_t>(alignment), size);
    case 6: {
      if (code.mode() == Mode::k64) break;
      // The sum may wrap.
      const int base = random.pick_from(context.hot);
      const auto distance = static_cast<int32_t>(edge_integer(random, 32));
      code.emit(MNEMONIC(LEA), {reg(base), mem(context.pointer, static_cast<int32_t>(offset - distance))});
      return mem(base, distance, size);
    }
    default: break;
  }
  return mem(context.pointer, offset, size);
}

void emit_random(const std::vector<Form>& forms, Random& random, const Hazards& hazards, Context& context,
                 Assembler& code) {
  for (int tries = 0; tries < 8; ++tries) {
    const Instruction model = random.pick_from(forms).sample(random);
    // Compilers seldom choose narrow operands or locks.
    const bool is_rare = model.operand_width < 32 || model.has(ZYDIS_ATTRIB_HAS_LOCK);
    if (!is_straight_line(model) || (is_rare && random.one_in(2))) continue;
    const std::optional<Instruction> instruction = retarget(model, random, hazards, context, code);
    if (!instruction || !is_straight_line(*instruction) || !fits(*instruction, context)) continue;
    code.emit(*instruction);
    context.note(*instruction);
    return;
  }
}

}  // namespace transom::isa
