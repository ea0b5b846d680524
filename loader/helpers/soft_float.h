// SSE arithmetic in software, for what the host does otherwise: NaNs, flushed denormals and traps.
#pragma once

#include <cstdint>
#include <span>

#include "loader/abi/float_operation.h"
#include "loader/abi/thread_state.h"

namespace transom::helpers {

struct FloatOutcome {
  abi::Vector result;  // of no account if an exception is unmasked
  uint32_t raised;     // as MXCSR's flags
};

FloatOutcome compute(abi::FloatOperation operation, std::span<const abi::Vector, 3> operands, uint32_t mxcsr);

}  // namespace transom::helpers
