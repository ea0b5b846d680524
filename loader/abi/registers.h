// What each host register holds in translated code, and how control passes between translations.
//
//   x0-x15   rax rcx rdx rbx rsp rbp rsi rdi r8-r15      v0-v15   xmm0-xmm15
//   x16 x17  scratch                                     v16-v29  temporaries
//   x18-x24  temporaries                                 v30 v31  scratch
//   x25 x26  with NZCV, the flags (see flags.h)
//   x27      some slot of this thread's lookup table     x28      the ThreadState
//   x29 x30  the return pair                             sp       the return stack
//
// Temporaries and scratch registers are dead at every entry.
//
// THE RETURN PAIR is a guest address (x29) and the host code that continues there (x30). A call sets both;
// `ret` takes the fast way only if the address that it pops equals x29. A function that calls others keeps its
// own pair on the return stack meanwhile (kPushReturnPair). Pushes and pops always balance, but a guest that
// never returns (longjmp) leaks pairs: when a push hits the guard page, the loader empties the stack and
// poisons x29. Any pair may be poisoned at any time by setting its guest half to kNoGuestAddress.
//
// ENTRIES are of two kinds. An outer entry expects the return pair in x29 and x30. An inner entry (a return
// site, a switch case) expects it on top of the return stack. A push or a pop turns one kind into the other.
//
// THE LOOKUP TABLE is private to a thread, and aligned to its size. Translated code picks a slot with a hash
// of its own choice, by replacing the index bits of x27:
//
//   bfi x27, hash, #4, #12;  ldp x16, x17, [x27];  eor x19, x16, target;  cbnz x19, miss;  br x17
//
// A probe for an inner entry has `eon` for `eor`, so such slots hold the complement of the guest address; or
// its negation, if the entry ignores the flags. On a miss the loader fills the slot that x27 points at. A fresh
// table is all zeros, so a jump to guest address 0 arrives at host address 0.
#pragma once

#include <cstdint>

namespace transom::abi {

enum Gpr : uint8_t {
  kRax,
  kRcx,
  kRdx,
  kRbx,
  kRsp,
  kRbp,
  kRsi,
  kRdi,
  kR8,
  kR9,
  kR10,
  kR11,
  kR12,
  kR13,
  kR14,
  kR15
};

inline constexpr unsigned kGuestRegisters = 16;
inline constexpr unsigned kScratch0 = 16;
inline constexpr unsigned kScratch1 = 17;
inline constexpr unsigned kFirstTemporary = 18;
inline constexpr unsigned kLastTemporary = 24;
inline constexpr unsigned kMissDifference = 19;
inline constexpr unsigned kParityRegister = 25;
inline constexpr unsigned kAdjustRegister = 26;
inline constexpr unsigned kLookupRegister = 27;
inline constexpr unsigned kStateRegister = 28;
inline constexpr unsigned kGuestReturnRegister = 29;
inline constexpr unsigned kHostReturnRegister = 30;

inline constexpr unsigned kFirstVectorTemporary = 16;
inline constexpr unsigned kLastVectorTemporary = 29;
inline constexpr unsigned kVectorScratch0 = 30;
inline constexpr unsigned kVectorScratch1 = 31;

inline constexpr uint32_t kPushReturnPair = 0xa9bf7bfd;  // stp x29, x30, [sp, #-16]!
inline constexpr uint32_t kPopReturnPair = 0xa8c17bfd;   // ldp x29, x30, [sp], #16

// Not canonical, and nor is its complement, so no guest runs there.
inline constexpr uint64_t kNoGuestAddress = 0x5a5a'0000'0000'0000;

struct LookupSlot {
  uint64_t guest;
  uint64_t host;
};
inline constexpr unsigned kLookupIndexBits = 12;
inline constexpr uint64_t kLookupTableSize = sizeof(LookupSlot) << kLookupIndexBits;

// Translated code raises an exception with `brk #Trap`, at a state point for the guest instruction that
// caused it. Numbers from 0x100 up are the loader's own.
enum class Trap : uint16_t {
  kInvalidOpcode = 1,  // #UD: ud2, or an instruction that the guest processor lacks
  kBreakpoint,         // #BP: int3 or int 3; its length is in the first word of ThreadState::operands
  kDebug,              // #DB: int1; likewise
  kDivideError,        // #DE
  kGeneralProtection,  // #GP: hlt, in, out, cli, reserved MXCSR bits
  kX87Exception,       // #MF
  kSimdException,      // #XM
  kTruncatedCode,      // the instruction runs past the end of the executable bytes
  kOverflow,           // #OF: int 4 or into; likewise
  kSelectorFault,      // the first word of ThreadState::operands describes it
  kSetsTrapFlag,       // popf or iret is about to set TF; the loader sets it, and steps the instruction
  kOutOfBounds,        // #BR: bound
};

enum class SelectorFault : uint8_t {
  kForbidden,    // #GP
  kAbsent,       // #NP
  kAbsentStack,  // #SS
};
constexpr uint32_t describe(SelectorFault fault, uint16_t error_code) {
  return static_cast<uint32_t>(fault) << 16 | error_code;
}

}  // namespace transom::abi
