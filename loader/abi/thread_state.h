// The memory that x28 points at: all that translated code knows of its thread.
#pragma once

#include <cstdint>

#include "loader/abi/flags.h"
#include "loader/abi/mxcsr.h"
#include "loader/abi/registers.h"
#include "loader/abi/segments.h"
#include "loader/abi/vector_constants.h"
#include "loader/abi/x87_state.h"

namespace transom::abi {

struct alignas(16) Vector {
  uint64_t low;
  uint64_t high;
};

// Addresses of the loader's stubs. Each is entered with the guest in its registers.
struct Stubs {
  // A probe for an outer entry missed. The target is x16 ^ x19; the return pair is in its registers.
  uint64_t outer_miss;
  // A probe for an inner entry missed. The target is ~(x16 ^ x19); the return pair is on the return stack.
  uint64_t inner_miss;
  // `ret` popped another address than x29. The target is x29 ^ x19; the return pair is in its registers.
  uint64_t return_miss;
  // Goes to the Scope::kFloatSlowPath code for the guest address in x16; the return pair is in its registers.
  uint64_t redo;
  // `syscall`, as a call: x29 is the next guest instruction and x30 its inner entry. The stub sets rax, rcx
  // and r11, and keeps the flags. `int $0x80` sets ThreadState::is_i386_call first, and the stub then only rax.
  uint64_t system_call;
  // Runs the helper numbered w17 & 0xffff with the parameter w17 >> 16, and returns to x30. It keeps NZCV and
  // every register but x16 and x17, temporaries included.
  uint64_t helper;
  // A VENEER leads from a direct call or jump to an absolute address in another unit. It starts with a `nop`,
  // which in a private unit the loader may turn into a branch. Each use until then adds 1 to the count of
  // detours, and comes here if that reaches a multiple of kDetourPeriod: the target is x20, the veneer x21, and
  // the return pair in its registers.
  uint64_t link;
};

// The count of detours is the 32 bits just below the ThreadState. Sampling finds the busy ones, and spares the
// rest the cost of a shortcut.
inline constexpr int kDetoursOffset = -4;
inline constexpr uint32_t kDetourPeriod = 512;

inline constexpr unsigned kSpillSlots = 48;

struct ThreadState {
  // The guest's state that has no host register. These come first, within reach of `stp`.
  Vector ymm_high[kGuestRegisters] = {};
  uint64_t fs_base = 0;
  uint64_t gs_base = 0;
  int64_t direction = 1;     // the step of string instructions: -1 when DF is set
  uint64_t inert_flags = 0;  // of kInertFlags
  // See mxcsr.h.
  uint32_t mxcsr = 0x1f80;
  bool mxcsr_is_emulated = false;
  uint8_t fpsr_triggers = kFpsrInvalid;
  uint8_t float_raised = 0;  // by the instruction that is being computed in software
  uint8_t careful_fpsr_triggers = 0;

  Stubs stubs = {};
  uint64_t saved_link = 0;  // x30 during a helper
  // How many more runs of slow-path arithmetic skip the unchecked attempt. Negative unless MXCSR is emulated.
  int32_t careful_runs = -1;
  bool has_afp = false;
  bool has_sve2 = false;
  bool is_i386_call = false;
  Vector operands[4] = {};  // a helper's arguments and results
  X87State x87;
  Vector spills[kSpillSlots] = {};
  alignas(16) std::array<VectorConstant, kVectorConstants.size()> vector_constants = kVectorConstants;
  Segments segments;

  // What the guest sees.
  [[nodiscard]] uint32_t current_mxcsr(uint32_t fpsr) const {
    return mxcsr_is_emulated ? mxcsr : mxcsr | mxcsr_flags_from_fpsr(fpsr);
  }
};

}  // namespace transom::abi
