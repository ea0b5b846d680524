#include "tests/isa/forms.h"

extern "C" {
#include <Zydis/Internal/EncoderData.h>
}

#include <set>
#include <stdexcept>
#include <string_view>
#include <tuple>

#include "loader/abi/guest_processor.h"
#include "tests/isa/values.h"

namespace transom::isa {
namespace {

constexpr std::array<uint8_t, 4> kMandatoryPrefixes = {0, 0x66, 0xf3, 0xf2};

// The feature, as /proc/cpuinfo names it, that brings each of Zydis's ISA sets.
std::string_view feature_of(ZydisISASet extension) {
#define SET(name) case ZYDIS_ISA_SET_##name:
  // clang-format off
  switch (extension) {
    SET(I86) SET(I186) SET(I286PROTECTED) SET(I286REAL) SET(I386) SET(I486) SET(I486REAL) SET(PENTIUMREAL)
    SET(PPRO) SET(FAT_NOP) SET(PAUSE) SET(LONGMODE) SET(RDPMC) return "lm";
    SET(X87) SET(FCMOV) return "fpu";
    SET(CMOV) return "cmov";
    SET(CLFSH) return "clflush";
    SET(PENTIUMMMX) return "mmx";
    SET(FXSAVE) SET(FXSAVE64) return "fxsr";
    SET(SSE) SET(SSEMXCSR) SET(SSE_PREFETCH) return "sse";
    SET(SSE2) SET(SSE2MMX) return "sse2";
    SET(SSE3) SET(SSE3X87) return "pni";
    SET(SSSE3) SET(SSSE3MMX) return "ssse3";
    SET(SSE4) return "sse4_1";
    SET(SSE42) return "sse4_2";
    SET(CMPXCHG16B) return "cx16";
    SET(LAHF) return "lahf_lm";
    SET(LZCNT) return "abm";
    SET(PREFETCH_NOP) SET(PREFETCHWT1) return "3dnowprefetch";
    SET(AES) SET(AVXAES) return "aes";
    SET(PCLMULQDQ) return "pclmulqdq";
    SET(SHA) return "sha_ni";
    SET(AVX) return "avx";
    SET(AVX2) SET(AVX2GATHER) return "avx2";
    SET(FMA) return "fma";
    SET(F16C) return "f16c";
    SET(BMI1) return "bmi1";
    SET(BMI2) return "bmi2";
    SET(ADOX_ADCX) return "adx";
    SET(MOVBE) return "movbe";
    SET(POPCNT) return "popcnt";
    SET(RDRAND) return "rdrand";
    SET(RDSEED) return "rdseed";
    SET(RDTSCP) return "rdtscp";
    SET(RDWRFSGS) return "fsgsbase";
    SET(XSAVE) return "xsave";
    default: return "none";
  }
    // clang-format on
#undef SET
}

void append_opcode(const Form& form, Random& random, uint8_t modrm, bool aliased, std::vector<uint8_t>& code) {
  uint8_t rxb = random.below(8);
  if (aliased) rxb = rxb & 1 ? 5 : 0;
  // Without their other two bits, the VEX prefixes would be `les` and `lds`.
  if (form.mode != Mode::k64) rxb &= 1;
  const uint8_t wide = random.below(2);
  if (form.is_vex) {
    const int reg = (rxb & 4) << 1 | (modrm >> 3 & 7);
    const int rm = (rxb & 1) << 3 | (modrm & 7);
    const int any = static_cast<int>(random.below(16));
    const int source = random.pick({0, 0, reg, rm, any, any, any, any});
    const uint8_t last = (~source & 15) << 3 | (form.is_256 || random.one_in(8) ? 4 : 0) | form.prefix;
    if (form.map == ZYDIS_OPCODE_MAP_0F && random.one_in(4)) {
      code.insert(code.end(), {0xc5, static_cast<uint8_t>((~rxb & 4) << 5 | last)});
    } else {
      code.insert(code.end(), {0xc4, static_cast<uint8_t>((~rxb & 7) << 5 | form.map)});
      code.push_back(wide << 7 | last);
    }
  } else {
    if (random.one_in(4)) code.push_back(0x66);
    if (random.one_in(4)) code.push_back(0xf0);
    if (form.prefix == 0 && random.one_in(2)) code.push_back(random.pick({0xf2, 0xf3}));
    if (form.prefix != 0) code.push_back(kMandatoryPrefixes[form.prefix]);
    if (form.mode == Mode::k64 && !random.one_in(4)) code.push_back(0x40 | wide << 3 | rxb);
    if (form.map != ZYDIS_OPCODE_MAP_DEFAULT) code.push_back(0x0f);
    if (form.map == ZYDIS_OPCODE_MAP_0F38) code.push_back(0x38);
    if (form.map == ZYDIS_OPCODE_MAP_0F3A) code.push_back(0x3a);
  }
  // Some opcodes hold a register.
  const bool holds_register = !form.is_vex && form.map <= ZYDIS_OPCODE_MAP_0F && form.opcode % 8 == 0;
  code.push_back(form.opcode | (holds_register && random.one_in(2) ? random.below(8) : 0));
}

// F2 and F3 are reserved where they have no meaning, and the two vendors' 64-bit branches differ under 66.
bool has_sound_prefixes(const Instruction& instruction) {
  for (const auto& prefix : std::span(instruction.raw.prefixes).first(instruction.raw.prefix_count)) {
    if (prefix.value == 0x66 && instruction.mode() == Mode::k64 && instruction.is_branch() &&
        instruction.mnemonic != MNEMONIC(IRET))
      return false;
    if ((prefix.value & 0xfe) != 0xf2 || prefix.type == ZYDIS_PREFIX_TYPE_MANDATORY) continue;
    if (instruction.is({MNEMONIC(RET), MNEMONIC(JMP), MNEMONIC(CALL)})) continue;
    const bool compares = (instruction.cpu_flags->modified & abi::kZeroFlag) != 0;
    if (!instruction.is_repeated() || (prefix.value == 0xf2 && !compares)) return false;
  }
  return true;
}

// Random bytes round the form's opcode, if they happen to be an instruction of that mnemonic.
std::optional<Instruction> attempt(const Form& form, Random& random) {
  uint8_t modrm = random.bits() & random.pick({0xff, 0xff, 0xc7, 0xc7, 0x07, 0});
  if (random.one_in(3)) modrm |= 0xc0;
  const bool aliased = random.one_in(8);
  if (aliased) modrm = (modrm & 0xf8) | (modrm >> 3 & 7);
  if (!aliased && modrm < 0xc0 && random.one_in(3)) modrm = (modrm & 0xf8) | 4;  // with an index
  if (form.modrm & 0x3f) modrm |= form.modrm;

  std::vector<uint8_t> code;
  code.reserve(32);
  if (random.one_in(12)) code.push_back(random.pick({0x64, 0x64, 0x65, 0x2e, 0x3e, 0x26, 0x36}));
  if (random.one_in(12)) code.push_back(0x67);
  append_opcode(form, random, modrm, aliased, code);
  code.push_back(modrm);
  while (code.size() < ZYDIS_MAX_INSTRUCTION_LENGTH) code.push_back(random.bits());
  std::optional<Instruction> result = Instruction::decode(code, 0, form.mode);
  if (!result || result->mnemonic != form.mnemonic || !has_sound_prefixes(*result)) return std::nullopt;
  return result;
}

// Finds the form's extension from an encoding that has nothing optional.
bool classify(Form& form) {
  Random random(1);
  for (int tries = 0; tries < 5000; ++tries) {
    const std::optional<Instruction> found = attempt(form, random);
    if (!found || found->opcode != form.opcode || (form.is_vex && (found->raw.vex.L != 0) != form.is_256))
      continue;
    const int rex = found->has(ZYDIS_ATTRIB_HAS_REX) ? 1 : 0;
    const int mandatory = !form.is_vex && form.prefix != 0 ? 1 : 0;
    // The 16-bit mnemonics, such as cbw, and jecxz cannot do without their prefix.
    if (found->raw.prefix_count > rex + mandatory + (tries > 2000 ? 1 : 0)) continue;
    form.extension = found->meta.isa_set;
    form.parts = found->parts() & ~PART_SEGMENTS;
    return true;
  }
  return false;
}

bool matches(const Form& form, const std::string& filter) {
  const bool is_mmx = form.extension == ZYDIS_ISA_SET_PENTIUMMMX || form.extension == ZYDIS_ISA_SET_SSE2MMX ||
                      form.extension == ZYDIS_ISA_SET_SSSE3MMX || form.name().starts_with("cvt");
  if (filter == "integer") return form.parts == 0;
  if (filter == "vector") return form.parts == PART_VECTOR;
  if (filter == "mmx") return (form.parts & PART_X87) && is_mmx;
  if (filter == "x87") return (form.parts & PART_X87) && !is_mmx;
  if (filter.ends_with('*')) return form.name().starts_with(filter.substr(0, filter.size() - 1));
  return filter == form.name() || filter == ZydisISASetGetString(form.extension);
}

std::vector<Form> list_forms(Mode mode) {
  std::vector<Form> result;
  for (int number = 1; number <= ZYDIS_MNEMONIC_MAX_VALUE; ++number) {
    const auto mnemonic = static_cast<ZydisMnemonic>(number);
    const ZydisEncodableInstruction* rows = nullptr;
    const size_t count = ZydisGetEncodableInstructions(mnemonic, &rows);
    std::set<std::tuple<bool, uint8_t, uint8_t, uint8_t, uint8_t, bool>> seen;
    for (const ZydisEncodableInstruction& row : std::span(rows, count)) {
      const bool is_vex = row.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX;
      if (!(row.modes & (mode == Mode::k64 ? ZYDIS_WIDTH_64 : ZYDIS_WIDTH_32)) ||
          (!is_vex && row.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY))
        continue;
      constexpr std::array<uint8_t, 4> kAsInVex = {0, 1, 3, 2};
      Form form = {mnemonic,
                   ZYDIS_ISA_SET_INVALID,
                   is_vex,
                   row.opcode_map,
                   kAsInVex[row.mandatory_prefix],
                   row.opcode,
                   row.modrm,
                   row.vector_length == ZYDIS_VECTOR_LENGTH_256,
                   0,
                   mode};
      const bool is_new =
          seen.emplace(is_vex, form.map, form.prefix, form.opcode, form.modrm & 0x3f, form.is_256).second;
      if (is_new && classify(form)) result.push_back(form);
    }
  }
  return result;
}

}  // namespace

bool is_advertised(ZydisISASet extension, ZydisMnemonic mnemonic, Mode mode) {
  switch (mnemonic) {
    case MNEMONIC(SYSCALL): return mode == Mode::k64;
    case MNEMONIC(ENDBR32):
    case MNEMONIC(ENDBR64):
    case MNEMONIC(RDSSPD):
    case MNEMONIC(RDSSPQ): return true;  // hint NOPs
    case MNEMONIC(SYSENTER):
    case MNEMONIC(SYSEXIT): return false;  // these have a feature bit, but no ISA set
    default:
      return std::ranges::any_of(abi::kProcessorFeatures,
                                 [&](const auto& feature) { return feature.name == feature_of(extension); });
  }
}

bool Form::is_advertised() const {
  // A prefetch of a register is a NOP on Intel's processors only.
  return isa::is_advertised(extension, mnemonic, mode) && !(mnemonic == MNEMONIC(NOP) && opcode == 0x0d);
}

Instruction Form::sample(Random& random) const {
  for (;;) {
    std::optional<Instruction> result = attempt(*this, random);
    if (!result || result->meta.isa_set != extension) continue;
    for (const auto field : {result->raw.imm[0], result->raw.imm[1]}) {
      const bool is_register = result->operands[3].encoding == ZYDIS_OPERAND_ENCODING_IS4;
      if (field.size != 0 && !is_register && !random.one_in(3))
        result->patch(field, edge_integer(random, field.size));
    }
    if (const auto field = result->raw.disp; field.size != 0)
      result->patch(field, edge_integer(random, field.size));
    return *result;
  }
}

const std::vector<Form>& all_forms(Mode mode) { return once_for_each_mode<list_forms>(mode); }

std::vector<Form> select_forms(const std::vector<std::string>& filters, Mode mode) {
  std::vector<Form> result;
  for (const Form& form : all_forms(mode)) {
    const auto names_it = [&](const std::string& filter) { return matches(form, filter); };
    if (form.is_advertised() && (filters.empty() || std::ranges::any_of(filters, names_it)))
      result.push_back(form);
  }
  for (const std::string& filter : filters) {
    if (std::ranges::none_of(result, [&](const Form& form) { return matches(form, filter); })) {
      throw std::invalid_argument("the guest processor has no instruction that matches " + filter);
    }
  }
  return result;
}

}  // namespace transom::isa
