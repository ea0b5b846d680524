// The guest's MXCSR, and the host registers that stand for it: see loader/abi/mxcsr.h.
#pragma once

#include <cstdint>

#include "loader/abi/thread_state.h"

namespace transom::helpers {

uint32_t read_mxcsr(const abi::ThreadState& state);
void write_mxcsr(abi::ThreadState& state, uint32_t mxcsr);

}  // namespace transom::helpers
