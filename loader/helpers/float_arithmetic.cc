// The cold path of floating-point arithmetic, taken once the host has had its try.
#include "loader/abi/helpers.h"
#include "loader/abi/mxcsr.h"
#include "loader/helpers/soft_float.h"

namespace transom::helpers {

void float_arithmetic(abi::ThreadState& state, uint32_t parameter) {
  state.operands[0] = compute(abi::FloatOperation::from_parameter(parameter),
                              std::span(state.operands).first<3>(), state.mxcsr);
  if (abi::float_mode_from_mxcsr(state.mxcsr) == 0) return;
  // In this mode the host raises these flags for the wrong numbers, and every true one comes through here.
  constexpr uint64_t kUntrusted = abi::kFpsrZeroDivide | abi::kFpsrOverflow | abi::kFpsrUnderflow;
  uint64_t status = 0;
  asm volatile("mrs %0, fpsr" : "=r"(status));
  asm volatile("msr fpsr, %0" : : "r"(status & ~kUntrusted));
}

}  // namespace transom::helpers
