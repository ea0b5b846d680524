#include "loader/linux/frame_parts.h"

#include <cstddef>
#include <cstring>

#include "loader/helpers/float_unit.h"
#include "loader/helpers/segments.h"
#include "loader/linux/signal_frame.h"
#include "loader/linux/user_registers.h"
#include "loader/x87/xsave.h"

namespace transom::os {
namespace {

using runtime::Thread;

constexpr uint64_t kIdFlag = 1 << 21;
constexpr uint64_t kNestedTaskFlag = 1 << 14;
constexpr uint32_t kFirstMagic = 0x4650'5853;
constexpr uint32_t kSecondMagic = 0x4650'5845;
constexpr uint32_t kSmallestXsave = offsetof(abi::XsaveArea, ymm_high);

// struct _fpx_sw_bytes, which says that an xsave header and more follow the fxsave image.
struct Extension {
  uint32_t magic;
  uint32_t size_with_magic;
  uint64_t components;
  uint32_t size;
  uint32_t padding;
};

void reset_vector_state(Thread& thread) {
  abi::Vector xmm[abi::kGuestRegisters];
  uint32_t mxcsr = 0;
  x87::reset(thread.state, xmm, mxcsr);
  runtime::write_vector_registers(xmm);
  helpers::write_mxcsr(thread.state, mxcsr);
}

}  // namespace

FrameRoom::FrameRoom(Thread& thread, const SignalAction& action, uint64_t red_zone)
    : stack_(thread_data(thread).signals.stack),
      top_(thread.registers.gpr[abi::kRsp] - red_zone),
      on_alternate_(stack_status(stack_, thread.registers.gpr[abi::kRsp]) == SS_ONSTACK) {
  if ((action.flags & SA_ONSTACK) == 0 || stack_status(stack_, top_) != 0) return;
  top_ = stack_.base + stack_.size;
  on_alternate_ = true;
}

uint64_t FrameRoom::vector_state() const {
  return align_down(top_ - sizeof(abi::XsaveArea) - sizeof kSecondMagic, 64);
}

uint64_t flags_to_save(const Thread& thread, bool after_fault) {
  return thread.rflags() | (after_fault ? kResumeFlag : 0);
}

bool save_vector_state(const Thread& thread, uint64_t address, uint32_t prefix_size) {
  abi::XsaveArea area;
  read_vector_state(thread, area);
  constexpr uint32_t kSizeWithMagic = sizeof area + sizeof kSecondMagic;
  const Extension extension = {kFirstMagic, prefix_size + kSizeWithMagic, abi::kAllComponents, sizeof area, 0};
  std::memcpy(area.legacy.software, &extension, sizeof extension);
  return write_guest(address, area) && write_guest(address + sizeof area, kSecondMagic);
}

void start_handler(Thread& thread, uint64_t handler, uint64_t frame, uint16_t code_selector) {
  disarm_stack(thread_data(thread).signals.stack);
  reset_vector_state(thread);
  thread.registers.gpr[abi::kRsp] = frame;
  thread.registers.rip = handler;
  thread.state.direction = 1;
  thread.state.inert_flags &= ~abi::kTrapFlag;
  if (thread.state.segments.selectors[abi::kCs] != code_selector)
    helpers::load_selector(thread.state, abi::kCs, code_selector);
}

void restore_flags(Thread& thread, uint64_t flags) {
  constexpr uint64_t kKept = kIdFlag | kNestedTaskFlag;
  thread.set_rflags((flags & ~kKept) | (thread.state.inert_flags & kKept));
}

bool restore_selector(Thread& thread, abi::Segment segment, uint16_t selector) {
  constexpr uint16_t kUserLevel = 3;
  selector |= kUserLevel;
  return thread.state.segments.selectors[segment] == selector ||
         helpers::load_selector(thread.state, segment, selector);
}

bool restore_vector_state(Thread& thread, uint64_t address) {
  if (address == 0) {
    reset_vector_state(thread);
    return true;
  }
  abi::XsaveArea area;
  if (!copy_from_guest(&area.legacy, address, sizeof area.legacy)) return false;
  Extension extension;
  std::memcpy(&extension, area.legacy.software, sizeof extension);
  const bool extended = extension.magic == kFirstMagic && extension.size >= kSmallestXsave &&
                        extension.size <= sizeof area && extension.size <= extension.size_with_magic &&
                        read_guest<uint32_t>(address + extension.size) == kSecondMagic;
  auto* rest = reinterpret_cast<std::byte*>(&area) + sizeof area.legacy;
  if (extended) {
    if (!copy_from_guest(rest, address + sizeof area.legacy, sizeof area - sizeof area.legacy)) return false;
  } else {
    std::memset(rest, 0, sizeof area - sizeof area.legacy);
    area.components = extension.components = abi::kX87Component | abi::kSseComponent;
  }
  return write_vector_state(thread, area, extension.components);
}

}  // namespace transom::os
