#include "loader/linux/signal_frame.h"

#include <cstddef>
#include <cstring>

#include "loader/helpers/float_unit.h"
#include "loader/helpers/segments.h"
#include "loader/linux/user_registers.h"
#include "loader/x87/xsave.h"

namespace transom::os {
namespace {

using runtime::Thread;
using enum abi::Gpr;

constexpr abi::Gpr kSavedOrder[] = {kR8,  kR9,  kR10, kR11, kR12, kR13, kR14, kR15,
                                    kRdi, kRsi, kRbp, kRbx, kRdx, kRax, kRcx, kRsp};
constexpr uint64_t kRedZone = 128;
constexpr uint64_t kIdFlag = 1 << 21;
constexpr uint64_t kNestedTaskFlag = 1 << 14;
constexpr uint64_t kContextFlags = 7;  // UC_FP_XSTATE, UC_SIGCONTEXT_SS, UC_STRICT_RESTORE_SS
constexpr uint32_t kFirstMagic = 0x4650'5853;
constexpr uint32_t kSecondMagic = 0x4650'5845;
constexpr uint32_t kSmallestXsave = offsetof(abi::XsaveArea, ymm_high);

// struct ucontext, with its struct sigcontext.
struct Context {
  uint64_t flags;
  uint64_t link;
  AlternateStack stack;
  uint64_t gpr[abi::kGuestRegisters];
  uint64_t rip;
  uint64_t rflags;
  uint16_t cs;
  uint16_t unused_selectors[2];
  uint16_t ss;
  uint64_t error_code;
  uint64_t trap_number;
  SignalSet old_mask;
  uint64_t fault_address;
  uint64_t vector_state;
  uint64_t reserved[8];
  SignalSet mask;
};

struct Frame {
  uint64_t return_address;
  Context context;
  siginfo_t info;
};
static_assert(sizeof(Frame) == 440);

// struct _fpx_sw_bytes, which says that an xsave header and more follow the fxsave image.
struct Extension {
  uint32_t magic;
  uint32_t size_with_magic;
  uint64_t components;
  uint32_t size;
  uint32_t padding;
};

bool save_vector_state(const Thread& thread, uint64_t address) {
  abi::XsaveArea area;
  read_vector_state(thread, area);
  const Extension extension = {kFirstMagic, sizeof area + sizeof kSecondMagic, abi::kAllComponents, sizeof area,
                               0};
  std::memcpy(area.legacy.software, &extension, sizeof extension);
  return write_guest(address, area) && write_guest(address + sizeof area, kSecondMagic);
}

void reset_vector_state(Thread& thread) {
  abi::Vector xmm[abi::kGuestRegisters];
  uint32_t mxcsr = 0;
  x87::reset(thread.state, xmm, mxcsr);
  runtime::write_vector_registers(xmm);
  helpers::write_mxcsr(thread.state, mxcsr);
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

// Of cs or ss, at the user's level.
bool restore_selector(Thread& thread, abi::Segment segment, uint16_t selector) {
  return thread.state.segments.selectors[segment] == selector ||
         helpers::load_selector(thread.state, segment, selector | 3);
}

}  // namespace

bool push_frame(Thread& thread, const siginfo_t& info, const SignalAction& action, SignalSet mask,
                bool after_fault) {
  if ((action.flags & SignalAction::kHasRestorer) == 0) return false;
  SignalState& signals = thread_data(thread).signals;
  uint64_t* gpr = thread.registers.gpr;

  uint64_t top = gpr[kRsp] - kRedZone;
  bool on_alternate = stack_status(signals.stack, gpr[kRsp]) == SS_ONSTACK;
  if ((action.flags & SA_ONSTACK) != 0 && stack_status(signals.stack, top) == 0) {
    top = signals.stack.base + signals.stack.size;
    on_alternate = true;
  }
  const uint64_t vector_state = align_down(top - sizeof(abi::XsaveArea) - sizeof kSecondMagic, 64);
  // Aligned as just after a call.
  const uint64_t address = align_down(vector_state - sizeof(Frame), 16) - 8;
  if (on_alternate && !contains(signals.stack, address)) return false;

  const auto& selectors = thread.state.segments.selectors;
  Frame frame = {action.restorer,
                 {.flags = kContextFlags,
                  .link = 0,
                  .stack = signals.stack,
                  .gpr = {},
                  .rip = thread.registers.rip,
                  .rflags = thread.rflags() | (after_fault ? kResumeFlag : 0),
                  .cs = selectors[abi::kCs],
                  .unused_selectors = {},
                  .ss = selectors[abi::kSs],
                  .error_code = signals.error_code,
                  .trap_number = signals.trap_number,
                  .old_mask = mask,
                  .fault_address = signals.fault_address,
                  .vector_state = vector_state,
                  .reserved = {},
                  .mask = mask},
                 info};
  for (size_t i = 0; i < abi::kGuestRegisters; ++i) frame.context.gpr[i] = gpr[kSavedOrder[i]];
  if (!save_vector_state(thread, vector_state) || !write_guest(address, frame)) return false;

  disarm_stack(signals.stack);
  reset_vector_state(thread);
  gpr[kRdi] = info.si_signo;
  gpr[kRsi] = address + offsetof(Frame, info);
  gpr[kRdx] = address + offsetof(Frame, context);
  gpr[kRax] = 0;
  gpr[kRsp] = address;
  thread.registers.rip = action.handler;
  restore_selector(thread, abi::kCs, abi::kCode64Selector);
  thread.state.direction = 1;
  thread.state.inert_flags &= ~abi::kTrapFlag;
  return true;
}

// The handler's `ret` has taken the return address, which leaves rsp at the context.
std::optional<SignalSet> saved_mask(const Thread& thread) {
  return read_guest<SignalSet>(thread.registers.gpr[kRsp] + offsetof(Context, mask));
}

bool pop_frame(Thread& thread) {
  uint64_t* gpr = thread.registers.gpr;
  Context context;
  if (!copy_from_guest(&context, gpr[kRsp], sizeof context)) return false;
  for (size_t i = 0; i < abi::kGuestRegisters; ++i) gpr[kSavedOrder[i]] = context.gpr[i];
  thread.registers.rip = context.rip;
  constexpr uint64_t kKept = kIdFlag | kNestedTaskFlag;
  thread.set_rflags((context.rflags & ~kKept) | (thread.state.inert_flags & kKept));
  // Like the kernel, go on if the stack cannot be changed.
  change_stack(thread_data(thread).signals.stack, context.stack, gpr[kRsp]);
  return restore_selector(thread, abi::kCs, context.cs) && restore_selector(thread, abi::kSs, context.ss) &&
         restore_vector_state(thread, context.vector_state);
}

}  // namespace transom::os
