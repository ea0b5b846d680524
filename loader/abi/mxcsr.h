// How MXCSR lives on the host.
//
// ThreadState::mxcsr holds its controls, and the sticky flags known so far; FPSR holds those raised since.
//
// An MXCSR with DAZ, FTZ or an unmasked exception is EMULATED: FPCR cannot express it. The thread then does its
// arithmetic in code of Scope::kFloatSlowPath, with the host flushing denormals only so that FPSR reports them.
// That code looks at FPSR before it commits a result, and on any flag in ThreadState::fpsr_triggers computes
// again in software.
#pragma once

#include <cstdint>

namespace transom::abi {

inline constexpr uint32_t kMxcsrInvalid = 1 << 0;
inline constexpr uint32_t kMxcsrDenormal = 1 << 1;
inline constexpr uint32_t kMxcsrZeroDivide = 1 << 2;
inline constexpr uint32_t kMxcsrOverflow = 1 << 3;
inline constexpr uint32_t kMxcsrUnderflow = 1 << 4;
inline constexpr uint32_t kMxcsrInexact = 1 << 5;
inline constexpr uint32_t kMxcsrFlags = 0x3f;
inline constexpr uint32_t kMxcsrDaz = 1 << 6;
inline constexpr unsigned kMxcsrMaskShift = 7;
inline constexpr unsigned kMxcsrRoundingShift = 13;  // nearest, down, up, towards zero
inline constexpr uint32_t kMxcsrFtz = 1 << 15;

inline constexpr unsigned kFpcrRoundingShift = 22;  // nearest, up, down, towards zero
inline constexpr uint32_t kFpcrFlush = 1 << 24;
inline constexpr uint32_t kFpsrInvalid = 1 << 0;
inline constexpr uint32_t kFpsrUnderflow = 1 << 3;
inline constexpr uint32_t kFpsrOtherFlags = 0x1e;  // each is one place below its twin in MXCSR
inline constexpr uint32_t kFpsrDenormal = 1 << 7;

constexpr uint32_t unmasked_exceptions(uint32_t mxcsr) { return ~mxcsr >> kMxcsrMaskShift & kMxcsrFlags; }

constexpr bool needs_emulation(uint32_t mxcsr) {
  return (mxcsr & (kMxcsrDaz | kMxcsrFtz)) != 0 || unmasked_exceptions(mxcsr) != 0;
}

constexpr uint32_t fpcr_from_mxcsr(uint32_t mxcsr) {
  const uint32_t rounding = mxcsr >> kMxcsrRoundingShift;
  return ((rounding & 1) << 1 | (rounding >> 1 & 1)) << kFpcrRoundingShift |
         (needs_emulation(mxcsr) ? kFpcrFlush : 0);
}

// An invalid operation may give another NaN than x86's. A masked flag is of no interest once it is set.
constexpr uint8_t fpsr_triggers(uint32_t mxcsr) {
  if (!needs_emulation(mxcsr)) return kFpsrInvalid;
  const uint32_t news = ~mxcsr | unmasked_exceptions(mxcsr);
  return kFpsrInvalid | kFpsrUnderflow | kFpsrDenormal | (news >> 1 & kFpsrOtherFlags);
}

// What the guest sees.
constexpr uint32_t current_mxcsr(uint32_t stored, uint32_t fpsr) {
  return needs_emulation(stored) ? stored : stored | (fpsr & kFpsrInvalid) | (fpsr & kFpsrOtherFlags) << 1;
}

}  // namespace transom::abi
