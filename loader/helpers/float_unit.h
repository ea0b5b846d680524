// The guest's MXCSR, and the host registers that stand for it: see loader/abi/mxcsr.h.
#pragma once

#include <cstdint>

#include "loader/abi/thread_state.h"

namespace transom::helpers {

// For a process's first thread, from AT_HWCAP and AT_HWCAP2. Later threads inherit it.
void adopt_host_features(abi::ThreadState& state, uint64_t hwcap, uint64_t hwcap2);

uint32_t read_mxcsr(const abi::ThreadState& state);
void write_mxcsr(abi::ThreadState& state, uint32_t mxcsr);

}  // namespace transom::helpers
