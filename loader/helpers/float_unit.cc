#include "loader/helpers/float_unit.h"

#include <utility>

#include "loader/abi/helpers.h"
#include "loader/abi/host_level.h"
#include "loader/abi/mxcsr.h"
#include "loader/helpers/soft_float.h"

namespace transom::helpers {
namespace {

void set_fpcr(uint64_t fpcr) { asm volatile("msr fpcr, %0" : : "r"(fpcr)); }

// A program that only traps on other exceptions has nothing more to learn from a denormal once these flags are
// set, so the host stops flushing and computes them itself.
bool ignores_denormals(uint32_t mxcsr) {
  constexpr uint32_t kFlags = abi::kMxcsrDenormal | abi::kMxcsrUnderflow | abi::kMxcsrInexact;
  constexpr uint32_t kSetAndMasked = kFlags | kFlags << abi::kMxcsrMaskShift;
  return (mxcsr & (kSetAndMasked | abi::kMxcsrDaz | abi::kMxcsrFtz)) == kSetAndMasked;
}

uint32_t fpcr_for(uint32_t mxcsr, bool has_afp) {
  return abi::fpcr_from_mxcsr(mxcsr, has_afp) & ~(ignores_denormals(mxcsr) ? abi::kFpcrFlush : 0);
}

uint32_t with_inexact_unmasked(uint32_t mxcsr) { return mxcsr & ~(abi::kMxcsrInexact << abi::kMxcsrMaskShift); }

// For an MXCSR that has all of the flags, and is about to replace the state's.
void set_up_host(abi::ThreadState& state, uint32_t mxcsr) {
  const bool hides_inexact = state.mxcsr_is_emulated && !abi::needs_emulation(state.mxcsr, state.has_afp);
  const uint32_t before = hides_inexact ? with_inexact_unmasked(state.mxcsr) : state.mxcsr;
  // Writing FPCR drains the pipeline.
  const uint32_t fpcr = fpcr_for(mxcsr, state.has_afp);
  if (fpcr != fpcr_for(before, state.has_afp)) set_fpcr(fpcr);
  asm volatile("msr fpsr, xzr");
  state.mxcsr_is_emulated = abi::needs_emulation(mxcsr, state.has_afp);
  state.fpsr_triggers = abi::fpsr_triggers(mxcsr, state.has_afp);
  if (ignores_denormals(mxcsr)) state.fpsr_triggers &= ~(abi::kFpsrUnderflow | abi::kFpsrDenormal);
  state.careful_runs = state.mxcsr_is_emulated ? 0 : -1;
  state.careful_fpsr_triggers = state.mxcsr_is_emulated ? abi::careful_fpsr_triggers(mxcsr) : 0;
}

}  // namespace

void adopt_host_features(abi::ThreadState& state, uint64_t hwcap, uint64_t hwcap2) {
  state.has_sve2 = abi::has_sve2(hwcap, hwcap2);
  if (abi::host_level(hwcap, hwcap2) != abi::FeatureLevel::kV87) return;
  state.has_afp = true;
  set_fpcr(fpcr_for(state.mxcsr, true));
  write_mxcsr(state, state.mxcsr);
}

uint32_t read_mxcsr(const abi::ThreadState& state) {
  uint64_t fpsr = 0;
  asm volatile("mrs %0, fpsr" : "=r"(fpsr));
  return state.current_mxcsr(static_cast<uint32_t>(fpsr));
}

void write_mxcsr(abi::ThreadState& state, uint32_t mxcsr) {
  set_up_host(state, mxcsr);
  state.mxcsr = mxcsr;
}

void hide_inexact(abi::ThreadState& state, uint32_t /*parameter*/) {
  const uint32_t mxcsr = read_mxcsr(state);
  set_up_host(state, (mxcsr & abi::kMxcsrInexact) != 0 ? mxcsr : with_inexact_unmasked(mxcsr));
  state.mxcsr = mxcsr;
}

void load_mxcsr(abi::ThreadState& state, uint32_t /*parameter*/) { write_mxcsr(state, state.operands[0].low); }

void float_arithmetic(abi::ThreadState& state, uint32_t parameter) {
  const auto [result, raised] = compute(abi::FloatOperation::from_parameter(parameter),
                                        std::span(state.operands).first<3>(), state.mxcsr);
  state.operands[0] = result;
  if (state.mxcsr_is_emulated) {
    state.float_raised |= raised;
  } else {
    state.mxcsr |= raised;
  }
}

void conclude_floats(abi::ThreadState& state, uint32_t /*parameter*/) {
  constexpr uint32_t kOfOperands = abi::kMxcsrInvalid | abi::kMxcsrDenormal | abi::kMxcsrZeroDivide;
  const uint32_t unmasked = abi::unmasked_exceptions(state.mxcsr);
  uint32_t raised = std::exchange(state.float_raised, 0);
  // An operand that traps, in any lane, does so before any result is computed.
  if ((raised & unmasked & kOfOperands) != 0) raised &= kOfOperands;
  write_mxcsr(state, read_mxcsr(state) | raised);
  state.operands[0].low = raised & unmasked;
}

}  // namespace transom::helpers
