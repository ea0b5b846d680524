#include "loader/linux/signal_frame.h"

#include <cstddef>

#include "loader/linux/calls.h"
#include "loader/linux/frame_parts.h"

namespace transom::os {
namespace {

using runtime::Thread;
using enum abi::Gpr;

constexpr abi::Gpr kSavedOrder[] = {kR8,  kR9,  kR10, kR11, kR12, kR13, kR14, kR15,
                                    kRdi, kRsi, kRbp, kRbx, kRdx, kRax, kRcx, kRsp};
constexpr uint64_t kRedZone = 128;
constexpr uint64_t kStrictRestoreSs = 4;
constexpr uint64_t kContextFlags = 3 | kStrictRestoreSs;  // with UC_FP_XSTATE and UC_SIGCONTEXT_SS

// struct ucontext, with its struct sigcontext.
struct Context {
  uint64_t flags;
  uint64_t link;
  AlternateStack stack;
  uint64_t gpr[abi::kGuestRegisters];
  uint64_t rip;
  uint64_t rflags;
  uint16_t cs;
  uint16_t gs_and_fs[2];  // always zero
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

bool pop_frame(Thread& thread) {
  uint64_t* gpr = thread.registers.gpr;
  Context context;
  if (!copy_from_guest(&context, gpr[kRsp], sizeof context)) return false;
  for (size_t i = 0; i < abi::kGuestRegisters; ++i) gpr[kSavedOrder[i]] = context.gpr[i];
  thread.registers.rip = context.rip;
  restore_flags(thread, context.rflags);
  // Like the kernel, go on if the stack cannot be changed.
  change_stack(thread_data(thread).signals.stack, context.stack, gpr[kRsp]);
  if (!restore_selector(thread, abi::kCs, context.cs)) return false;
  // Programs that make their own frames may not know that these hold ss.
  const bool is_strict = (context.flags & kStrictRestoreSs) != 0 || thread.state.segments.is_32_bit();
  return (restore_selector(thread, abi::kSs, context.ss) ||
          (!is_strict && restore_selector(thread, abi::kSs, abi::kDataSelector))) &&
         restore_vector_state(thread, context.vector_state);
}

}  // namespace

bool push_frame(Thread& thread, const siginfo_t& info, const SignalAction& action, SignalSet mask,
                bool after_fault) {
  if ((action.flags & SignalAction::kHasRestorer) == 0) return false;
  SignalState& signals = thread_data(thread).signals;
  uint64_t* gpr = thread.registers.gpr;

  const FrameRoom room(thread, action, kRedZone);
  const uint64_t vector_state = room.vector_state();
  // Aligned as just after a call.
  const uint64_t address = align_down(vector_state - sizeof(Frame), 16) - 8;
  if (!room.reaches(address)) return false;

  Frame frame = {action.restorer,
                 {.flags = kContextFlags,
                  .link = 0,
                  .stack = signals.stack,
                  .gpr = {},
                  .rip = thread.registers.rip,
                  .rflags = flags_to_save(thread, after_fault),
                  .cs = thread.state.segments.selectors[abi::kCs],
                  .gs_and_fs = {},
                  .ss = thread.state.segments.selectors[abi::kSs],
                  .error_code = signals.error_code,
                  .trap_number = signals.trap_number,
                  .old_mask = mask,
                  .fault_address = signals.fault_address,
                  .vector_state = vector_state,
                  .reserved = {},
                  .mask = mask},
                 info};
  for (size_t i = 0; i < abi::kGuestRegisters; ++i) frame.context.gpr[i] = gpr[kSavedOrder[i]];
  if (!save_vector_state(thread, vector_state, 0) || !write_guest(address, frame)) return false;

  start_handler(thread, action.handler, address, abi::kCode64Selector);
  gpr[kRdi] = info.si_signo;
  gpr[kRsi] = address + offsetof(Frame, info);
  gpr[kRdx] = address + offsetof(Frame, context);
  gpr[kRax] = 0;
  return true;
}

// The handler's `ret` has taken the return address, which leaves rsp at the context.
long sys_rt_sigreturn() {
  Thread& thread = runtime::current_thread();
  return return_from_handler(read_guest<SignalSet>(thread.registers.gpr[kRsp] + offsetof(Context, mask)),
                             [&] { return pop_frame(thread); });
}

}  // namespace transom::os
