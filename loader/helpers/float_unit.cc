#include "loader/helpers/float_unit.h"

#include <utility>

#include "loader/abi/helpers.h"
#include "loader/abi/mxcsr.h"
#include "loader/helpers/soft_float.h"

namespace transom::helpers {
namespace {

// All of the flags are in `mxcsr` afterwards.
void set_flags(abi::ThreadState& state, uint32_t mxcsr) {
  state.mxcsr = mxcsr;
  state.fpsr_triggers = abi::fpsr_triggers(mxcsr);
  asm volatile("msr fpsr, xzr");
}

}  // namespace

uint32_t read_mxcsr(const abi::ThreadState& state) {
  uint64_t fpsr = 0;
  asm volatile("mrs %0, fpsr" : "=r"(fpsr));
  return abi::current_mxcsr(state.mxcsr, static_cast<uint32_t>(fpsr));
}

void write_mxcsr(abi::ThreadState& state, uint32_t mxcsr) {
  // Writing FPCR drains the pipeline.
  if (const uint64_t fpcr = abi::fpcr_from_mxcsr(mxcsr); fpcr != abi::fpcr_from_mxcsr(state.mxcsr)) {
    asm volatile("msr fpcr, %0" : : "r"(fpcr));
  }
  state.mxcsr_is_emulated = abi::needs_emulation(mxcsr);
  set_flags(state, mxcsr);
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
  set_flags(state, read_mxcsr(state) | raised);
  state.operands[0].low = raised & unmasked;
}

}  // namespace transom::helpers
