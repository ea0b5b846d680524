#include "tests/isa/instruction.h"

#include <string_view>

#include "daemon/frontend/zydis_mode.h"
#include "loader/abi/xsave_area.h"

namespace transom::isa {

namespace {

ZydisDecoder make_decoder(Mode mode) {
  ZydisDecoder result = frontend::zydis_decoder(mode);
  // The guest processor lacks these, so their encodings are hint NOPs.
  ZydisDecoderEnableMode(&result, ZYDIS_DECODER_MODE_MPX, ZYAN_FALSE);
  ZydisDecoderEnableMode(&result, ZYDIS_DECODER_MODE_CLDEMOTE, ZYAN_FALSE);
  return result;
}

void narrow(ZydisRegister& name) {
  if (name == ZYDIS_REGISTER_RIP) name = ZYDIS_REGISTER_NONE;
  if (ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_GPR64)
    name = ZydisRegisterEncode(ZYDIS_REGCLASS_GPR32, ZydisRegisterGetId(name));
}

}  // namespace

std::optional<Instruction> Instruction::decode(std::span<const uint8_t> code, uint64_t address, Mode mode) {
  static const std::array decoders = {make_decoder(Mode::k64), make_decoder(Mode::k32)};
  const ZydisDecoder& decoder = decoders.at(static_cast<size_t>(mode));
  Instruction result;
  if (ZYAN_FAILED(
          ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &result, result.operands.data()))) {
    return std::nullopt;
  }
  result.bytes = {};
  std::ranges::copy(code.first(result.length), result.bytes.begin());
  result.address = address;
  // Under the 0x67 prefix, Zydis takes a SIB byte's "no base" with REX.B for r13d and drops the displacement.
  for (Operand& operand : std::span(result.operands).first(result.operand_count_visible)) {
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.base == ZYDIS_REGISTER_R13D &&
        result.raw.modrm.mod == 0) {
      operand.mem.base = ZYDIS_REGISTER_NONE;
      operand.mem.disp = {ZYAN_TRUE, result.raw.disp.value};
    }
  }
  // Zydis's size of an xsave area stops at its header.
  if (result.meta.isa_set == ZYDIS_ISA_SET_XSAVE && result.memory_operand()) {
    result.operands[0].size = 8 * sizeof(abi::XsaveArea);
  }
  return result;
}

std::optional<Instruction> Instruction::encode(ZydisEncoderRequest request, Mode mode) {
  request.machine_mode = frontend::zydis_mode(mode);
  for (ZydisEncoderOperand& operand : request.operands) {
    if (mode == Mode::k64) break;
    for (ZydisRegister* name : {&operand.reg.value, &operand.mem.base, &operand.mem.index}) narrow(*name);
  }
  std::array<uint8_t, ZYDIS_MAX_INSTRUCTION_LENGTH> code = {};
  ZyanUSize size = code.size();
  if (ZYAN_FAILED(ZydisEncoderEncodeInstruction(&request, code.data(), &size))) return std::nullopt;
  return decode(code, 0, mode);
}

bool Instruction::is_branch() const {
  return meta.category == ZYDIS_CATEGORY_COND_BR || meta.category == ZYDIS_CATEGORY_UNCOND_BR ||
         meta.category == ZYDIS_CATEGORY_CALL || meta.category == ZYDIS_CATEGORY_RET;
}

bool Instruction::is_repeated() const {
  return has(ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
}

const Operand* Instruction::memory_operand() const {
  for (const Operand& operand : all_operands().first(operand_count_visible)) {
    if (operand.type == ZYDIS_OPERAND_TYPE_MEMORY && operand.mem.type != ZYDIS_MEMOP_TYPE_AGEN) return &operand;
  }
  return nullptr;
}

unsigned Instruction::alignment(const Operand& operand) const {
  if (meta.isa_set == ZYDIS_ISA_SET_XSAVE) return 64;
  if (meta.isa_set == ZYDIS_ISA_SET_FXSAVE || meta.isa_set == ZYDIS_ISA_SET_FXSAVE64) return 16;
  if (encoding == ZYDIS_INSTRUCTION_ENCODING_VEX) {
    return meta.exception_class == ZYDIS_EXCEPTION_CLASS_AVX1 ? operand.size / 8 : 1;
  }
  const bool tolerant =
      is({MNEMONIC(MOVUPS), MNEMONIC(MOVUPD), MNEMONIC(MOVDQU), MNEMONIC(LDDQU), MNEMONIC(MASKMOVDQU),
          MNEMONIC(PCMPESTRI), MNEMONIC(PCMPESTRM), MNEMONIC(PCMPISTRI), MNEMONIC(PCMPISTRM)});
  return operand.size == 128 && !tolerant ? 16 : 1;
}

unsigned Instruction::parts() const {
  unsigned result = 0;
  switch (meta.isa_set) {
    case ZYDIS_ISA_SET_FXSAVE:
    case ZYDIS_ISA_SET_FXSAVE64:
    case ZYDIS_ISA_SET_XSAVE: result = PART_X87 | PART_VECTOR; break;
    case ZYDIS_ISA_SET_X87:
    case ZYDIS_ISA_SET_FCMOV:
    case ZYDIS_ISA_SET_SSE3X87:
    case ZYDIS_ISA_SET_PENTIUMMMX: result = PART_X87; break;
    case ZYDIS_ISA_SET_AVX:
    case ZYDIS_ISA_SET_SSEMXCSR: result = PART_VECTOR; break;
    case ZYDIS_ISA_SET_RDWRFSGS: result = PART_SEGMENTS; break;
    default: break;
  }
  if (has(ZYDIS_ATTRIB_HAS_SEGMENT_FS | ZYDIS_ATTRIB_HAS_SEGMENT_GS)) result |= PART_SEGMENTS;
  for (const Operand& operand : all_operands()) {
    if (operand.type != ZYDIS_OPERAND_TYPE_REGISTER) continue;
    const ZydisRegisterClass kind = ZydisRegisterGetClass(operand.reg.value);
    if (kind == ZYDIS_REGCLASS_XMM || kind == ZYDIS_REGCLASS_YMM) result |= PART_VECTOR;
    if (kind == ZYDIS_REGCLASS_X87 || kind == ZYDIS_REGCLASS_MMX) result |= PART_X87;
  }
  // A conversion uses MXCSR even if none of its operands is an XMM register.
  if (std::string_view(ZydisMnemonicGetString(mnemonic)).starts_with("cvt")) result |= PART_VECTOR;
  return result;
}

std::string Instruction::text() const {
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_SIZE, ZYAN_TRUE);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
  ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED);
  std::array<char, 128> line = {};
  ZydisFormatterFormatInstruction(&formatter, this, operands.data(), operand_count_visible, line.data(),
                                  line.size(), address, nullptr);
  return line.data();
}

uint64_t Instruction::address_of(const Operand& operand, State& state) const {
  const auto& memory = operand.mem;
  const bool is_relative = memory.base == ZYDIS_REGISTER_RIP || memory.base == ZYDIS_REGISTER_EIP;
  uint64_t result =
      memory.disp.value + (is_relative ? address + length : get(isa::place_of(memory.base, state)));
  if (memory.type != ZYDIS_MEMOP_TYPE_VSIB) result += memory.scale * get(isa::place_of(memory.index, state));
  if (mnemonic == MNEMONIC(XLAT)) result += state.gpr[kRax] & 0xff;
  if (address_width < 64) result %= uint64_t{1} << address_width;
  if (memory.segment == ZYDIS_REGISTER_FS) result += state.fs_base;
  if (memory.segment == ZYDIS_REGISTER_GS) result += state.gs_base;
  return mode() == Mode::k64 ? result : result % abi::kAddressLimit32;
}

Bytes Instruction::place_of(const Operand& operand, State& state) const {
  if (operand.type == ZYDIS_OPERAND_TYPE_REGISTER) return isa::place_of(operand.reg.value, state);
  if (operand.type != ZYDIS_OPERAND_TYPE_MEMORY || operand.mem.type == ZYDIS_MEMOP_TYPE_AGEN) return {};
  return state.at(address_of(operand, state), operand.size / 8);
}

int gpr_number(ZydisRegister name) {
  if (name < ZYDIS_REGISTER_AL || name > ZYDIS_REGISTER_R15) return -1;
  return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) - ZYDIS_REGISTER_RAX;
}

Bytes place_of(ZydisRegister name, State& state) {
  if (const int number = gpr_number(name); number >= 0) {
    const bool is_high_byte = name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
    return bytes_of(state.gpr[number])
        .subspan(is_high_byte ? 1 : 0, ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, name) / 8);
  }
  const unsigned number = ZydisRegisterGetId(name) & 15;
  switch (ZydisRegisterGetClass(name)) {
    case ZYDIS_REGCLASS_XMM: return Bytes(state.ymm[number]).first(16);
    case ZYDIS_REGCLASS_YMM: return state.ymm[number];
    case ZYDIS_REGCLASS_X87: return Bytes(state.st[number]).first(10);
    case ZYDIS_REGCLASS_MMX: return Bytes(state.st[(number - state.x87_top()) & 7]).first(8);
    default: return {};
  }
}

}  // namespace transom::isa
