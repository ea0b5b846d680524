#include "tests/isa/undefined.h"

#include <bit>
#include <cmath>
#include <csignal>

#include "tests/isa/departures.h"

namespace transom::isa {
namespace {

bool is_estimate(const Instruction& instruction) {
  return instruction.is({MNEMONIC(RCPPS), MNEMONIC(RCPSS), MNEMONIC(RSQRTPS), MNEMONIC(RSQRTSS),
                         MNEMONIC(VRCPPS), MNEMONIC(VRCPSS), MNEMONIC(VRSQRTPS), MNEMONIC(VRSQRTSS)});
}

bool is_transcendental(const Instruction& instruction) {
  return instruction.is({MNEMONIC(FSIN), MNEMONIC(FCOS), MNEMONIC(FSINCOS), MNEMONIC(FPTAN), MNEMONIC(FPATAN),
                         MNEMONIC(F2XM1), MNEMONIC(FYL2X), MNEMONIC(FYL2XP1)});
}

bool is_dot_product(const Instruction& instruction) {
  return instruction.is({MNEMONIC(DPPS), MNEMONIC(DPPD), MNEMONIC(VDPPS), MNEMONIC(VDPPD)});
}

bool is_shift(const Instruction& instruction) {
  return instruction.is({MNEMONIC(SHL), MNEMONIC(SHR), MNEMONIC(SAR), MNEMONIC(ROL), MNEMONIC(ROR),
                         MNEMONIC(RCL), MNEMONIC(RCR), MNEMONIC(SHLD), MNEMONIC(SHRD)});
}

std::optional<unsigned> shift_count(const Instruction& instruction, std::optional<uint8_t> cl) {
  const Operand& count = instruction.operands[instruction.is({MNEMONIC(SHLD), MNEMONIC(SHRD)}) ? 2 : 1];
  if (count.type == ZYDIS_OPERAND_TYPE_IMMEDIATE) cl = count.imm.value.u;
  if (!cl) return std::nullopt;
  return *cl & (instruction.operand_width == 64 ? 63 : 31);
}

// Where in `output` the first operand lies. The instruction may have changed the registers that address it.
Bytes destination(const Instruction& instruction, State& input, State& output) {
  const Bytes place = instruction.place_of(instruction.operands[0], input);
  return place.empty() ? place : bytes_of(output).subspan(place.data() - bytes_of(input).data(), place.size());
}

Bytes estimated_lanes(const Instruction& instruction, State& state) {
  const Bytes lanes = instruction.place_of(instruction.operands[0], state);
  const bool is_scalar = std::string_view(ZydisMnemonicGetString(instruction.mnemonic)).ends_with("ss");
  return is_scalar ? lanes.first(4) : lanes;
}

// f2xm1 is defined up to 1, and fyl2xp1 up to 1 - sqrt(2) / 2.
bool is_outside_domain(const Instruction& instruction, const State& input) {
  const std::pair magnitude = {get(std::span(input.st[0]).subspan(8, 2)) & 0x7fff, get(input.st[0])};
  const bool is_nan = magnitude > std::pair<uint64_t, uint64_t>{0x7fff, 1ULL << 63};
  if (instruction.mnemonic == MNEMONIC(F2XM1))
    return !is_nan && magnitude > decltype(magnitude){0x3fff, 1ULL << 63};
  return instruction.mnemonic == MNEMONIC(FYL2XP1) && !is_nan &&
         magnitude > decltype(magnitude){0x3ffd, 0x95ULL << 56};
}

// Which NaN of several reaches which lane is left to the implementation.
void erase_nan_payloads(Bytes lanes, size_t size) {
  const uint64_t infinity = size == 4 ? 0x7f80'0000 : 0x7ffULL << 52;
  for (size_t at = 0; at < lanes.size(); at += size) {
    const Bytes lane = lanes.subspan(at, size);
    if ((get(lane) & ~(1ULL << (8 * size - 1))) > infinity) put(lane, ~0ULL);
  }
}

// Processors differ in when they record the last x87 instruction and operand.
void erase_saved_pointers(const Instruction& instruction, Bytes image) {
  if (image.empty()) return;
  if (instruction.is({MNEMONIC(FNSTENV), MNEMONIC(FNSAVE)})) {
    return erase(image.size() == 14 || image.size() == 94 ? image.subspan(6, 8) : image.subspan(12, 14));
  }
  erase(image.subspan(6, 18));
  erase(image.subspan(30, 2));  // of MXCSR_MASK, where AMD has a bit of its own
}

void erase_results(const Instruction& instruction, State& input, State& output) {
  const Bytes result = destination(instruction, input, output);
  const auto erase_low_halves = [&](std::initializer_list<int> names) {
    for (const int name : names) output.gpr[name] &= ~0xffff'ffffULL;
  };
  if (is_dot_product(instruction)) erase_nan_payloads(result, instruction.operands[0].element_size / 8);
  if (is_outside_domain(instruction, input)) static_cast<Extended&>(output) = {};
  switch (instruction.mnemonic) {
    case MNEMONIC(SHLD):
    case MNEMONIC(SHRD):
      if (shift_count(instruction, input.gpr[kRcx]) > instruction.operand_width) erase(result);
      return;
    case MNEMONIC(BSWAP):
      if (instruction.operand_width == 16) erase(result);
      return;
    case MNEMONIC(CPUID): return erase_low_halves({kRax, kRbx, kRcx, kRdx});
    case MNEMONIC(RDTSC): return erase_low_halves({kRax, kRdx});
    case MNEMONIC(RDTSCP): return erase_low_halves({kRax, kRcx, kRdx});
    case MNEMONIC(XGETBV): output.gpr[kRax] &= ~0xffff'fff8ULL; return;
    case MNEMONIC(LAR): return put(result, get(result) & ~0xf'0000);
    case MNEMONIC(RDRAND):
    case MNEMONIC(SGDT):
    case MNEMONIC(SIDT): return erase(result);
    case MNEMONIC(SLDT):
    case MNEMONIC(SMSW):
    case MNEMONIC(STR):
      // Linux may stand in for the processor here, and then keeps the upper half.
      if (!instruction.memory_operand()) output.gpr[gpr_number(instruction.operands[0].reg.value)] = 0;
      return erase(result);
    case MNEMONIC(PUSH):
      // Of a segment register's slot, Intel writes two bytes and AMD all.
      if (is_segment(instruction.operands[0])) {
        erase(output.at(output.gpr[kRsp] + 2, instruction.operand_width / 8 - 2));
      }
      return;
    case MNEMONIC(FNSTENV):
    case MNEMONIC(FNSAVE):
    case MNEMONIC(FXSAVE):
    case MNEMONIC(FXSAVE64):
    case MNEMONIC(XSAVE):
    case MNEMONIC(XSAVE64): return erase_saved_pointers(instruction, result);
    default: return;
  }
}

uint16_t undefined_x87_conditions(const Instruction& instruction) {
  // Whether an approximation was rounded up is as approximate as it is.
  const uint32_t bits =
      instruction.fpu_flags->undefined | (is_transcendental(instruction) ? ZYDIS_FPUFLAG_C1 : 0);
  return (bits & 7) << 8 | (bits & ZYDIS_FPUFLAG_C3) << 11;
}

// Each estimate is within 1.5 * 2^-12 of the truth, and may be flushed to zero just above the least normal
// number.
bool are_close_estimates(float a, float b) {
  const bool both_tiny =
      std::max(std::abs(a), std::abs(b)) <= 0x1.003p-126F && std::signbit(a) == std::signbit(b);
  return both_tiny || (std::isnormal(a) && std::isnormal(b) && std::abs(a - b) <= std::abs(a) * 0x3.01p-12F);
}

// Each is within 1.5 units in the last place.
bool are_close_extended(std::span<const uint8_t> a, std::span<const uint8_t> b) {
  const auto rank = [](std::span<const uint8_t> number) {
    return static_cast<__int128>(get(number.subspan(8, 2))) << 63 | (get(number) & ~(1ULL << 63));
  };
  const bool is_nan = (rank(a) >> 63 & 0x7fff) == 0x7fff && get(a) << 1 != 0;
  return !is_nan && rank(a) - rank(b) <= 2 && rank(b) - rank(a) <= 2;
}

}  // namespace

FlagEffect flag_effect(const Instruction& instruction, std::optional<uint8_t> cl) {
  const ZydisAccessedFlags& flags = *instruction.cpu_flags;
  const uint64_t written = (flags.modified | flags.set_0 | flags.set_1 | flags.undefined) & kArithmeticFlags;
  if (!is_shift(instruction)) {
    return {instruction.is_repeated() ? 0 : written, flags.undefined & kArithmeticFlags};
  }
  const std::optional<unsigned> count = shift_count(instruction, cl);
  if (count == 0) return {0, 0};
  const unsigned most = count.value_or(instruction.operand_width == 64 ? 63 : 31);
  uint64_t undefined = (written & abi::kAdjustFlag) | (most > 1 ? abi::kOverflowFlag : 0);
  if (instruction.is({MNEMONIC(SHL), MNEMONIC(SHR)}) && most >= instruction.operand_width)
    undefined |= abi::kCarryFlag;
  if (instruction.is({MNEMONIC(SHLD), MNEMONIC(SHRD)}) && most > instruction.operand_width) undefined = written;
  return {count ? written : 0, undefined};
}

bool is_approximate(const Instruction& instruction) {
  return is_estimate(instruction) || is_transcendental(instruction) || is_dot_product(instruction);
}

void erase_undefined(const Snippet& snippet, State input, State& output) {
  output.x87_pointers = {};
  output.mxcsr_mask = 0;
  if (!snippet.instruction) {
    // At a fault, Transom keeps only the flags that the program goes on to read.
    output.rflags &= ~(output.signal ? kArithmeticFlags : snippet.undefined_flags);
    output.x87_status &= ~kX87Conditions;
    return;
  }
  const Instruction& instruction = *snippet.instruction;
  const FlagEffect effect = flag_effect(instruction, input.gpr[kRcx]);
  output.rflags &= ~effect.undefined;
  output.x87_status &= ~undefined_x87_conditions(instruction);
  erase_departures(instruction, input, output);
  if (output.signal == 0) return erase_results(instruction, input, output);
  output.rflags &= ~(effect.written & ~instruction.cpu_flags->tested);
  if (instruction.is_repeated()) output.rflags &= ~instruction.cpu_flags->modified;
  // A wide access may report any of its bytes.
  const Operand* operand = instruction.memory_operand();
  if (output.signal == SIGSEGV && (!operand || operand->size > 64)) output.signal_address &= ~0xfffULL;
}

void forgive_approximation(const Snippet& snippet, State expected, State& actual) {
  if (!snippet.instruction) return;
  if (is_estimate(*snippet.instruction)) {
    const Bytes wanted = estimated_lanes(*snippet.instruction, expected);
    const Bytes found = estimated_lanes(*snippet.instruction, actual);
    for (size_t at = 0; at < wanted.size(); at += 4) {
      const uint32_t a = get(wanted.subspan(at, 4));
      const uint32_t b = get(found.subspan(at, 4));
      if (are_close_estimates(std::bit_cast<float>(a), std::bit_cast<float>(b))) put(found.subspan(at, 4), a);
    }
  } else if (is_transcendental(*snippet.instruction)) {
    for (const int i : {0, 1}) {
      if (are_close_extended(expected.st[i], actual.st[i])) actual.st[i] = expected.st[i];
    }
  }
}

void erase_approximation(const Snippet& snippet, State& output) {
  if (!snippet.instruction) return;
  if (is_estimate(*snippet.instruction)) erase(estimated_lanes(*snippet.instruction, output));
  if (is_transcendental(*snippet.instruction)) output.st[0] = output.st[1] = {};
}

}  // namespace transom::isa
