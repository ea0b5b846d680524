// SSE arithmetic in software, for what the host does otherwise: NaNs, and one of DAZ and FTZ without the other.
#pragma once

#include <cstdint>
#include <span>

#include "loader/abi/float_operation.h"
#include "loader/abi/thread_state.h"

namespace transom::helpers {

// Sets the sticky flags in `mxcsr`, as if all exceptions were masked.
abi::Vector compute(abi::FloatOperation operation, std::span<const abi::Vector, 3> operands, uint32_t& mxcsr);

}  // namespace transom::helpers
