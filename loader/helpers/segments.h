// Loads segment registers from the descriptor tables.
#pragma once

#include <atomic>
#include <cstdint>

#include "loader/abi/thread_state.h"

namespace transom::helpers {

// The process's local table, of abi::kLocalDescriptors entries; or null. Once set it stays.
inline constinit std::atomic<abi::Descriptor*> local_descriptors = nullptr;

// As the processor does, with the base and the mode. False, and nothing changes, where it would fault.
bool load_selector(abi::ThreadState& state, abi::Segment segment, uint16_t selector);

}  // namespace transom::helpers
