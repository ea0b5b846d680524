// The cold path of floating-point arithmetic, taken once the host has had its try.
#include "loader/abi/helpers.h"
#include "loader/abi/mxcsr.h"
#include "loader/helpers/soft_float.h"

namespace transom::helpers {

void float_arithmetic(abi::ThreadState& state, uint32_t parameter) {
  state.operands[0] = compute(abi::FloatOperation::from_parameter(parameter),
                              std::span(state.operands).first<3>(), state.mxcsr);
  if (abi::float_mode_from_mxcsr(state.mxcsr) == 0) return;
  // The host may have flushed a result that x86 keeps. In this mode every true underflow comes through here.
  uint64_t status = 0;
  asm volatile("mrs %0, fpsr" : "=r"(status));
  asm volatile("msr fpsr, %0" : : "r"(status & ~uint64_t{abi::kFpsrUnderflow}));
}

}  // namespace transom::helpers
