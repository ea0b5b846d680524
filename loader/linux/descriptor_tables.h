// The segment descriptors that a guest may set: three for each thread, and its process's local table.
#pragma once

#include <cstdint>

#include "loader/abi/thread_state.h"

namespace transom::os {

struct ThreadArea {
  unsigned index = 0;  // in Segments::thread_descriptors
  abi::Descriptor descriptor;
};

// Reads the user_desc that `clone` is given. Returns 0 or a negated error number.
long read_thread_area(uint64_t address, ThreadArea& area);
void set_thread_area(abi::ThreadState& state, const ThreadArea& area);

// As the kernel loads a data segment's register for a thread: with null, if the selector will not do.
void load_or_clear(abi::ThreadState& state, abi::Segment segment, uint16_t selector);

// Of fs or gs, as arch_prctl does.
inline void set_segment_base(abi::ThreadState& state, abi::Segment segment, uint64_t base) {
  state.segments.selectors[segment] = 0;
  (segment == abi::kFs ? state.fs_base : state.gs_base) = base;
}

}  // namespace transom::os
