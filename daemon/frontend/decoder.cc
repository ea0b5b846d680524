#include <Zydis/Decoder.h>
#include <Zydis/Register.h>

#include <algorithm>
#include <bit>

#include "daemon/frontend/decode_cache.h"
#include "daemon/frontend/instruction.h"
#include "daemon/frontend/zydis_mode.h"

namespace transom::frontend {
namespace {

ZydisDecoder make_decoder(abi::Mode guest_mode) {
  ZydisDecoder decoder = zydis_decoder(guest_mode);
  // The guest processor lacks these extensions, so their encodings are the NOPs that they used to be.
  for (const auto mode : {ZYDIS_DECODER_MODE_MPX, ZYDIS_DECODER_MODE_CET, ZYDIS_DECODER_MODE_CLDEMOTE}) {
    ZydisDecoderEnableMode(&decoder, mode, ZYAN_FALSE);
  }
  return decoder;
}

struct RegisterInfo {
  OperandKind kind = OperandKind::kOther;
  uint8_t number = kNoRegister;
  bool wide = false;
};

constexpr auto kRegisters = [] {
  std::array<RegisterInfo, ZYDIS_REGISTER_MAX_VALUE + 1> table;
  const auto fill = [&](ZydisRegister first, unsigned count, OperandKind kind, unsigned first_number = 0) {
    for (unsigned i = 0; i < count; ++i) {
      table[first + i] = {kind, static_cast<uint8_t>(first_number + i), first == ZYDIS_REGISTER_YMM0};
    }
  };
  fill(ZYDIS_REGISTER_AL, 4, OperandKind::kGpr);
  fill(ZYDIS_REGISTER_AH, 4, OperandKind::kHighByte);
  fill(ZYDIS_REGISTER_SPL, 12, OperandKind::kGpr, 4);
  for (const auto first : {ZYDIS_REGISTER_AX, ZYDIS_REGISTER_EAX, ZYDIS_REGISTER_RAX})
    fill(first, 16, OperandKind::kGpr);
  for (const auto first : {ZYDIS_REGISTER_XMM0, ZYDIS_REGISTER_YMM0}) fill(first, 16, OperandKind::kVector);
  fill(ZYDIS_REGISTER_MM0, 8, OperandKind::kMmx);
  fill(ZYDIS_REGISTER_ST0, 8, OperandKind::kX87);
  fill(ZYDIS_REGISTER_ES, 6, OperandKind::kSegment);
  return table;
}();

void convert(const ZydisDecodedOperand& from, const Instruction& instruction, Operand& to) {
  to.size = from.size / 8;
  if (from.type == ZYDIS_OPERAND_TYPE_REGISTER) {
    const RegisterInfo& reg = kRegisters[from.reg.value];
    to.kind = reg.kind;
    to.number = reg.number;
    to.wide = reg.wide;
  } else if (from.type == ZYDIS_OPERAND_TYPE_MEMORY) {
    to.kind = OperandKind::kMemory;
    to.number = kRegisters[from.mem.base].number;
    to.index = kRegisters[from.mem.index].number;
    to.wide = kRegisters[from.mem.index].wide;
    to.scale_log2 = from.mem.scale == 0 ? 0 : std::countr_zero(from.mem.scale);
    to.rip_relative = from.mem.base == ZYDIS_REGISTER_RIP || from.mem.base == ZYDIS_REGISTER_EIP;
    to.value = static_cast<int64_t>(from.mem.disp.value + (to.rip_relative ? instruction.next() : 0));
  } else if (from.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
    to.kind = OperandKind::kImmediate;
    to.value = static_cast<int64_t>(from.imm.value.u + (from.imm.is_relative ? instruction.next() : 0));
  } else if (from.type == ZYDIS_OPERAND_TYPE_POINTER) {
    to.kind = OperandKind::kImmediate;
    to.value = int64_t{from.ptr.segment} << 32 | from.ptr.offset;
  } else {
    to.kind = OperandKind::kOther;
  }
}

// Zydis 4.0 takes "no base" for r13d when REX.B comes with an address-size prefix.
void mend_missing_base(const ZydisDecodedInstruction& decoded, Instruction& instruction) {
  if ((decoded.attributes & ZYDIS_ATTRIB_HAS_SIB) == 0 || decoded.raw.modrm.mod != 0 ||
      decoded.raw.sib.base != 5)
    return;
  for (Operand& operand : instruction.operands) {
    if (!operand.is_memory()) continue;
    operand.number = kNoRegister;
    operand.value = decoded.raw.disp.value;
  }
}

bool accesses_flags(const ZydisDecodedInstruction& decoded) {
  const ZydisAccessedFlags* flags = decoded.cpu_flags;
  return flags != nullptr &&
         (flags->tested | flags->modified | flags->set_0 | flags->set_1 | flags->undefined) != 0;
}

bool is_i386_call(const ZydisDecodedInstruction& decoded) {
  return decoded.mnemonic == ZYDIS_MNEMONIC_INT && (decoded.raw.imm[0].value.u & 0xff) == 0x80;
}

// Through which its memory operand, or else its implicit source, is reached.
SegmentBase segment_of(const ZydisDecodedInstruction& decoded, std::span<const ZydisDecodedOperand> operands,
                       abi::Mode mode) {
  if (decoded.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_FS) return SegmentBase::kFs;
  if (decoded.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_GS) return SegmentBase::kGs;
  if (mode != abi::Mode::k32Segmented || (decoded.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_CS))
    return SegmentBase::kNone;
  if (decoded.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_ES) return SegmentBase::kEs;
  const bool is_in_stack =
      (decoded.attributes & ZYDIS_ATTRIB_HAS_SEGMENT_SS) ||
      std::ranges::any_of(operands, [](const ZydisDecodedOperand& operand) {
        return operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.segment == ZYDIS_REGISTER_SS;
      });
  return is_in_stack ? SegmentBase::kSs : SegmentBase::kDs;
}

Flow flow_of(const ZydisDecodedInstruction& decoded) {
  if (decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
      (decoded.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE && decoded.operand_width == 16))
    return Flow::kStop;
  if (is_i386_call(decoded)) return Flow::kSyscall;
  switch (decoded.mnemonic) {
    case ZYDIS_MNEMONIC_JMP: return Flow::kJump;
    case ZYDIS_MNEMONIC_CALL: return Flow::kCall;
    case ZYDIS_MNEMONIC_RET: return Flow::kReturn;
    case ZYDIS_MNEMONIC_SYSCALL: return Flow::kSyscall;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3: return Flow::kStop;
    default: return decoded.meta.category == ZYDIS_CATEGORY_COND_BR ? Flow::kBranch : Flow::kNext;
  }
}

bool is_in_guest_processor(const ZydisDecodedInstruction& decoded) {
  // In 32-bit mode each vendor has only one of `syscall` and `sysenter`, and programs leave both to the vDSO.
  if (decoded.mnemonic == ZYDIS_MNEMONIC_SYSCALL) return decoded.machine_mode == ZYDIS_MACHINE_MODE_LONG_64;
  // A prefetch of a register is a NOP only on Intel's processors.
  if (decoded.mnemonic == ZYDIS_MNEMONIC_NOP && decoded.opcode == 0x0d && decoded.raw.modrm.mod == 3)
    return false;
  if (decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
      decoded.encoding != ZYDIS_INSTRUCTION_ENCODING_VEX)
    return false;
  // The others that it lacks have mnemonics of their own, with no handler.
  switch (decoded.meta.isa_ext) {
    case ZYDIS_ISA_EXT_AVX512VEX:
    case ZYDIS_ISA_EXT_KNC:
    case ZYDIS_ISA_EXT_KNCV:
    case ZYDIS_ISA_EXT_RTM:
    case ZYDIS_ISA_EXT_VAES:
    case ZYDIS_ISA_EXT_VPCLMULQDQ: return false;
    default: return decoded.operand_count_visible <= Instruction{}.operands.size();
  }
}

DecodeTemplate template_of(const ZydisDecodedInstruction& decoded,
                           std::span<const ZydisDecodedOperand> operands, const Instruction& instruction) {
  const auto& raw = decoded.raw;
  const bool has_displacement = raw.disp.size != 0;
  DecodeTemplate entry = {.example = instruction,
                          .key_size = has_displacement       ? raw.disp.offset
                                      : raw.imm[0].size != 0 ? raw.imm[0].offset
                                                             : decoded.length};
  if (decoded.mnemonic == ZYDIS_MNEMONIC_INT || (instruction.is_far && instruction.has_direct_target())) {
    entry.key_size = decoded.length;
    return entry;
  }
  unsigned fields = 0;
  unsigned immediates = 0;
  for (uint8_t i = 0; i < instruction.operand_count; ++i) {
    const ZydisDecodedOperand& operand = operands[i];
    if (operand.encoding == ZYDIS_OPERAND_ENCODING_IS4) {
      entry.key_size = decoded.length;  // its immediate names a register
    } else if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && has_displacement) {
      entry.fields.at(fields++) = {i, raw.disp.offset, raw.disp.size, true,
                                   instruction.operands[i].rip_relative};
    } else if (operand.type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
               operand.encoding != ZYDIS_OPERAND_ENCODING_NONE) {
      const auto& immediate = raw.imm[immediates++];
      entry.fields.at(fields++) = {i, immediate.offset, immediate.size, immediate.is_signed != 0,
                                   immediate.is_relative != 0};
    }
  }
  return entry;
}

}  // namespace

void decode(std::span<const uint8_t> bytes, uint64_t address, abi::Mode mode, Instruction& instruction) {
  const DecodeTemplate* entry = bytes.size() < kTemplateReach ? nullptr : find_template(bytes, mode);
  if (entry == nullptr) return decode_uncached(bytes, address, mode, instruction);
  entry->decode(bytes, address, instruction);
}

void decode_uncached(std::span<const uint8_t> bytes, uint64_t address, abi::Mode mode,
                     Instruction& instruction) {
  static const std::array decoders = {make_decoder(abi::Mode::k64), make_decoder(abi::Mode::k32)};
  const ZydisDecoder& decoder = decoders[mode == abi::Mode::k64 ? 0 : 1];
  instruction = {.address = address, .length = 1, .flow = Flow::kStop, .mode = mode};
  ZydisDecoderContext context;
  ZydisDecodedInstruction decoded;
  const ZyanStatus status =
      bytes.empty() ? ZYDIS_STATUS_NO_MORE_DATA
                    : ZydisDecoderDecodeInstruction(&decoder, &context, bytes.data(), bytes.size(), &decoded);
  instruction.truncated = status == ZYDIS_STATUS_NO_MORE_DATA;
  if (!ZYAN_SUCCESS(status) || !is_in_guest_processor(decoded)) return;
  ZydisDecodedOperand operands[std::tuple_size_v<decltype(instruction.operands)>];
  const uint8_t count =
      decoded.mnemonic == ZYDIS_MNEMONIC_NOP || is_i386_call(decoded) ? 0 : decoded.operand_count_visible;
  if (count > 0 && !ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&decoder, &context, &decoded, operands, count)))
    return;

  instruction.mnemonic = decoded.mnemonic;
  instruction.length = decoded.length;
  instruction.operand_size = decoded.operand_width / 8;
  instruction.address_size = decoded.address_width / 8;
  instruction.operand_count = count;
  instruction.opcode = decoded.opcode;
  instruction.modrm = decoded.raw.modrm.mod << 6 | decoded.raw.modrm.reg << 3 | decoded.raw.modrm.rm;
  instruction.flow = flow_of(decoded);
  instruction.is_far = decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
  instruction.segment = segment_of(decoded, std::span(operands, count), mode);
  instruction.vex = decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX;
  instruction.vex_256 = instruction.vex && decoded.avx.vector_length == 256;
  instruction.lock = (decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK) != 0;
  instruction.repeat = (decoded.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE)) != 0;
  instruction.repeat_while_unequal = (decoded.attributes & ZYDIS_ATTRIB_HAS_REPNE) != 0;
  instruction.is_string = decoded.meta.category == ZYDIS_CATEGORY_STRINGOP;
  for (unsigned i = 0; i < count; ++i) convert(operands[i], instruction, instruction.operands[i]);
  if (decoded.address_width == 32) mend_missing_base(decoded, instruction);
  instruction.accesses_flags = accesses_flags(decoded);
  if (bytes.size() >= kTemplateReach)
    cache_template(bytes, template_of(decoded, std::span(operands, count), instruction));
}

}  // namespace transom::frontend
