// What the signal frames of x86-64 and i386 have in common.
#pragma once

#include "loader/abi/xsave_area.h"
#include "loader/linux/signals.h"

namespace transom::os {

// Where a frame goes.
class FrameRoom {
 public:
  FrameRoom(runtime::Thread& thread, const SignalAction& action, uint64_t red_zone);

  // The xsave image comes at the top.
  [[nodiscard]] uint64_t vector_state() const;
  // Whether a frame may reach down so far.
  [[nodiscard]] bool reaches(uint64_t address) const { return !on_alternate_ || contains(stack_, address); }

 private:
  const AlternateStack& stack_;
  uint64_t top_;
  bool on_alternate_;
};

// After a fault they have RF set, as the processor leaves them.
uint64_t flags_to_save(const runtime::Thread& thread, bool after_fault);
// The frame has `prefix_size` more bytes of this state before the image.
[[nodiscard]] bool save_vector_state(const runtime::Thread& thread, uint64_t address, uint32_t prefix_size);
// Once the frame is written at `frame`: sets all but the handler's arguments.
void start_handler(runtime::Thread& thread, uint64_t handler, uint64_t frame, uint16_t code_selector);

void restore_flags(runtime::Thread& thread, uint64_t flags);
// Fails for a selector that the return to the guest would fault on.
[[nodiscard]] bool restore_selector(runtime::Thread& thread, abi::Segment segment, uint16_t selector);
// An address of 0 means the initial state.
[[nodiscard]] bool restore_vector_state(runtime::Thread& thread, uint64_t address);

}  // namespace transom::os
