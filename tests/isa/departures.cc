#include "tests/isa/departures.h"

#include "loader/abi/mxcsr.h"

namespace transom::isa {
namespace {

uint64_t sign(size_t size) { return 1ULL << (8 * size - 1); }
uint64_t least_normal(size_t size) { return 1ULL << (size == 2 ? 10 : size == 4 ? 23 : 52); }
uint64_t infinity(size_t size) { return sign(size) - least_normal(size); }
uint64_t magnitude(Bytes lane) { return get(lane) & ~sign(lane.size()); }

bool is_fused(const Instruction& instruction) { return instruction.meta.isa_ext == ZYDIS_ISA_EXT_FMA; }

// The size of the result's lanes, if one can be just below the least normal number before it is rounded; else
// 0.
size_t size_of_rounded_lanes(const Instruction& instruction) {
  std::string_view name = ZydisMnemonicGetString(instruction.mnemonic);
  if (name.starts_with('v')) name.remove_prefix(1);
  if (name == "cvtps2ph") return 2;
  if (name == "cvtsd2ss" || name == "cvtpd2ps") return 4;
  if (!is_fused(instruction) && !name.starts_with("mulp") && !name.starts_with("muls") &&
      !name.starts_with("dpp")) {
    return 0;
  }
  return name.ends_with('s') ? 4 : 8;
}

// The host judges whether a result is tiny before it rounds, and x86 afterwards.
void erase_tininess(Bytes result, size_t size, uint32_t& mxcsr) {
  for (size_t at = 0; at + size <= result.size(); at += size) {
    if (magnitude(result.subspan(at, size)) == least_normal(size)) mxcsr &= ~abi::kMxcsrUnderflow;
  }
}

// Zero times infinity, plus a NaN.
bool has_masked_invalid_product(const Instruction& instruction, State& input, size_t size) {
  for (size_t at = 0; at < instruction.operands[0].size / 8U; at += size) {
    std::array<uint64_t, 3> magnitudes = {};
    for (size_t i = 0; i < magnitudes.size(); ++i) {
      const Bytes place = instruction.place_of(instruction.operands[i], input);
      if (at + size > place.size()) return false;
      magnitudes[i] = magnitude(place.subspan(at, size));
    }
    std::ranges::sort(magnitudes);
    if (magnitudes[0] == 0 && magnitudes[1] == infinity(size) && magnitudes[2] > infinity(size)) return true;
  }
  return false;
}

}  // namespace

void erase_departures(const Instruction& instruction, State input, State& output) {
  if (abi::needs_emulation(input.mxcsr, false)) return;
  const bool loads_mxcsr = instruction.is({MNEMONIC(LDMXCSR), MNEMONIC(VLDMXCSR), MNEMONIC(FXRSTOR),
                                           MNEMONIC(FXRSTOR64), MNEMONIC(XRSTOR), MNEMONIC(XRSTOR64)});
  if (!loads_mxcsr) output.mxcsr &= input.mxcsr | ~abi::kMxcsrDenormal;
  const size_t size = size_of_rounded_lanes(instruction);
  if (size == 0) return;
  const Operand& destination = instruction.operands[0];
  const Bytes result = instruction.place_of(destination, output);
  erase_tininess(result.first(std::min<size_t>(result.size(), destination.size / 8)), size, output.mxcsr);
  if (is_fused(instruction) && has_masked_invalid_product(instruction, input, size)) {
    output.mxcsr &= ~abi::kMxcsrInvalid;
  }
}

void avoid_departures(State& input) {
  if (!abi::needs_emulation(input.mxcsr, false))
    input.mxcsr |= abi::kMxcsrInvalid | abi::kMxcsrDenormal | abi::kMxcsrUnderflow;
}

}  // namespace transom::isa
