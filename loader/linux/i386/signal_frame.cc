// i386's two signal frames. A handler with SA_SIGINFO gets the newer.
#include "loader/linux/signal_frame.h"

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "loader/abi/helpers.h"
#include "loader/helpers/segments.h"
#include "loader/linux/descriptor_tables.h"
#include "loader/linux/frame_parts.h"
#include "loader/linux/i386/calls.h"
#include "loader/linux/i386/signal_info.h"
#include "loader/linux/vdso.h"

namespace transom::os::i386 {
namespace {

using runtime::Thread;
using enum abi::Gpr;

constexpr abi::Segment kSavedSegments[] = {abi::kGs, abi::kFs, abi::kEs, abi::kDs};
constexpr abi::Gpr kSavedOrder[] = {kRdi, kRsi, kRbp, kRsp, kRbx, kRdx, kRcx, kRax};
constexpr uint32_t kHasExtendedState = 1;  // UC_FP_XSTATE

// Debuggers know a frame by this code, which was once run.
using ReturnCode = std::array<uint8_t, 8>;
constexpr ReturnCode kOldReturn = {0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80};
constexpr ReturnCode kReturn = {0xb8, 173, 0, 0, 0, 0xcd, 0x80, 0};

// struct sigcontext. vdso/functions_i386.s describes it to unwinders.
struct Context {
  uint32_t selectors[std::size(kSavedSegments)];
  uint32_t gpr[std::size(kSavedOrder)];
  uint32_t trap_number;
  uint32_t error_code;
  uint32_t eip;
  uint32_t cs;
  uint32_t flags;
  uint32_t esp_at_signal;
  uint32_t ss;
  uint32_t float_state;
  uint32_t low_mask;
  uint32_t fault_address;
};

struct OldFrame {
  uint32_t return_address;
  int32_t signal;
  Context context;
  uint8_t unused[624];
  uint32_t high_mask;
  ReturnCode code;
};
static_assert(sizeof(OldFrame) == 732);

struct UserContext {
  uint32_t flags;
  uint32_t link;
  uint32_t stack[3];  // base, flags and size
  Context context;
  uint32_t mask[2];
};

struct Frame {
  uint32_t return_address;
  int32_t signal;
  uint32_t info_address;
  uint32_t context_address;
  SignalInfo info;
  UserContext user;
  ReturnCode code;
};
static_assert(sizeof(Frame) == 268);

// The x87 unit as fnsave writes it. It comes before the xsave image, and overrides that.
struct FloatPrefix {
  uint8_t unit[108];
  uint16_t status;
  uint16_t magic;  // zero says that an image follows
};

uint32_t low(uint64_t word) { return static_cast<uint32_t>(word); }

bool save_float_state(Thread& thread, uint64_t address) {
  helpers::x87_save_environment(thread.state, abi::kX87WithRegisters);
  FloatPrefix prefix = {{}, thread.state.x87.status, 0};
  std::memcpy(prefix.unit, thread.state.x87.image, sizeof prefix.unit);
  return write_guest(address, prefix) && save_vector_state(thread, address + sizeof prefix, sizeof prefix);
}

bool restore_float_state(Thread& thread, uint64_t address) {
  if (address == 0) return restore_vector_state(thread, 0);
  uint8_t* image = thread.state.x87.image;
  if (!restore_vector_state(thread, address + sizeof(FloatPrefix)) ||
      !copy_from_guest(image, address, sizeof FloatPrefix::unit)) {
    return false;
  }
  helpers::x87_load_environment(thread.state, abi::kX87WithRegisters);
  std::memset(image, 0, sizeof FloatPrefix::unit);
  return true;
}

Context context_of(Thread& thread, SignalSet mask, bool after_fault, uint64_t float_state) {
  const SignalState& signals = thread_data(thread).signals;
  const auto& selectors = thread.state.segments.selectors;
  Context context = {.selectors = {},
                     .gpr = {},
                     .trap_number = low(signals.trap_number),
                     .error_code = low(signals.error_code),
                     .eip = low(thread.registers.rip),
                     .cs = selectors[abi::kCs],
                     .flags = low(flags_to_save(thread, after_fault)),
                     .esp_at_signal = low(thread.registers.gpr[kRsp]),
                     .ss = selectors[abi::kSs],
                     .float_state = low(float_state),
                     .low_mask = low(mask),
                     .fault_address = low(signals.fault_address)};
  std::ranges::transform(kSavedSegments, context.selectors, [&](abi::Segment name) { return selectors[name]; });
  std::ranges::transform(kSavedOrder, context.gpr, [&](abi::Gpr name) { return thread.registers.gpr[name]; });
  return context;
}

bool restore(Thread& thread, const Context& context) {
  for (size_t i = 0; i < std::size(kSavedOrder); ++i) thread.registers.gpr[kSavedOrder[i]] = context.gpr[i];
  thread.registers.rip = context.eip;
  restore_flags(thread, context.flags);
  for (size_t i = 0; i < std::size(kSavedSegments); ++i) {
    constexpr uint16_t kUserLevel = 3;
    const auto saved = static_cast<uint16_t>(context.selectors[i]);
    const uint16_t selector = saved > kUserLevel ? saved | kUserLevel : saved;
    if (selector != thread.state.segments.selectors[kSavedSegments[i]])
      load_or_clear(thread.state, kSavedSegments[i], selector);
  }
  return restore_selector(thread, abi::kCs, context.cs) && restore_selector(thread, abi::kSs, context.ss) &&
         restore_float_state(thread, context.float_state);
}

// A 64-bit process has no vDSO for this, and has to run the frame's own code.
uint32_t return_address(const SignalAction& action, bool has_info, uint64_t code) {
  if ((action.flags & SignalAction::kHasRestorer) != 0) return action.restorer;
  return vdso_sigreturn(has_info).value_or(code);
}

}  // namespace

bool push_frame(Thread& thread, const siginfo_t& info, const SignalAction& action, SignalSet mask,
                bool after_fault) {
  const bool has_info = (action.flags & SA_SIGINFO) != 0;
  const FrameRoom room(thread, action, 0);
  const uint64_t float_state = room.vector_state() - sizeof(FloatPrefix);
  // Aligned as just after a call.
  const uint64_t address = align_down(float_state - (has_info ? sizeof(Frame) : sizeof(OldFrame)) + 4, 16) - 4;
  if (!room.reaches(address) || !save_float_state(thread, float_state)) return false;

  const Context context = context_of(thread, mask, after_fault, float_state);
  const uint32_t info_address = has_info ? address + offsetof(Frame, info) : 0;
  const uint32_t context_address = has_info ? address + offsetof(Frame, user) : 0;
  const AlternateStack& stack = thread_data(thread).signals.stack;
  const auto write_frame = [&] {
    const UserContext user = {kHasExtendedState,
                              0,
                              {low(stack.base), low(stack.flags), low(stack.size)},
                              context,
                              {low(mask), low(mask >> 32)}};
    return write_guest(address,
                       Frame{return_address(action, true, address + offsetof(Frame, code)), info.si_signo,
                             info_address, context_address, narrow_info(info), user, kReturn});
  };
  const auto write_old_frame = [&] {
    return write_guest(address, OldFrame{return_address(action, false, address + offsetof(OldFrame, code)),
                                         info.si_signo,
                                         context,
                                         {},
                                         low(mask >> 32),
                                         kOldReturn});
  };
  if (!(has_info ? write_frame() : write_old_frame())) return false;

  start_handler(thread, action.handler, address, abi::kCode32Selector);
  for (const abi::Segment segment : {abi::kSs, abi::kDs, abi::kEs})
    helpers::load_selector(thread.state, segment, abi::kDataSelector);
  // For a handler that takes its arguments in registers.
  uint64_t* gpr = thread.registers.gpr;
  gpr[kRax] = info.si_signo;
  gpr[kRdx] = info_address;
  gpr[kRcx] = context_address;
  return true;
}

// The return address and the signal's number have been popped.
long sys_sigreturn() {
  Thread& thread = runtime::current_thread();
  const uint64_t frame = thread.registers.gpr[kRsp] - offsetof(OldFrame, context);
  const auto context = read_guest<Context>(frame + offsetof(OldFrame, context));
  const auto high_mask = read_guest<uint32_t>(frame + offsetof(OldFrame, high_mask));
  const auto mask =
      context && high_mask ? std::optional(SignalSet{*high_mask} << 32 | context->low_mask) : std::nullopt;
  return return_from_handler(mask, [&] { return restore(thread, *context); });
}

// The return address has been popped.
long sys_rt_sigreturn() {
  Thread& thread = runtime::current_thread();
  const uint64_t frame = thread.registers.gpr[kRsp] - offsetof(Frame, signal);
  const auto user = read_guest<UserContext>(frame + offsetof(Frame, user));
  const auto mask = user ? std::optional(SignalSet{user->mask[1]} << 32 | user->mask[0]) : std::nullopt;
  return return_from_handler(mask, [&] {
    if (!restore(thread, user->context)) return false;
    // Like the kernel, go on if the stack cannot be changed.
    change_stack(thread_data(thread).signals.stack, {user->stack[0], user->stack[1], user->stack[2]},
                 thread.registers.gpr[kRsp]);
    return true;
  });
}

}  // namespace transom::os::i386
