// How MXCSR lives on the host.
//
// ThreadState::mxcsr holds its controls, and the sticky flags known so far; FPSR holds those raised since.
//
// An MXCSR that FPCR cannot express is EMULATED: one with an unmasked exception, or on a host without AFP one
// with DAZ or FTZ. The thread then does its arithmetic in code of Scope::kFloatSlowPath, with the host flushing
// denormals so that FPSR reports them. That code looks at FPSR before it commits a result, and on a flag that
// is a TRIGGER computes again: see ir/passes/speculate_floats.cc.
//
// 32-bit code may do x87 arithmetic on the host, which raises FPSR's inexact flag. So until MXCSR has that flag
// anyway, such a thread's MXCSR is emulated as if the exception were unmasked. Any write of MXCSR ends that.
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

inline constexpr uint32_t kFpcrFlushInputs = 1 << 0;  // these two need AFP
inline constexpr uint32_t kFpcrAsX86 = 1 << 1;
inline constexpr unsigned kFpcrRoundingShift = 22;  // nearest, up, down, towards zero
inline constexpr uint32_t kFpcrFlush = 1 << 24;
inline constexpr uint32_t kFpsrInvalid = 1 << 0;
inline constexpr uint32_t kFpsrOverflow = 1 << 2;
inline constexpr uint32_t kFpsrUnderflow = 1 << 3;
inline constexpr uint32_t kFpsrOtherFlags = 0x1e;  // each is one place below its twin in MXCSR
inline constexpr uint32_t kFpsrDenormal = 1 << 7;

constexpr uint32_t unmasked_exceptions(uint32_t mxcsr) { return ~mxcsr >> kMxcsrMaskShift & kMxcsrFlags; }

// The controls in which an MXCSR that is not emulated is as at a process's start.
constexpr uint32_t fixed_controls(bool has_afp) {
  return kMxcsrFlags << kMxcsrMaskShift | (has_afp ? 0 : kMxcsrDaz | kMxcsrFtz);
}

constexpr bool needs_emulation(uint32_t mxcsr, bool has_afp) {
  return (mxcsr & fixed_controls(has_afp)) != kMxcsrFlags << kMxcsrMaskShift;
}

constexpr uint32_t fpcr_from_mxcsr(uint32_t mxcsr, bool has_afp) {
  const uint32_t rounding = mxcsr >> kMxcsrRoundingShift;
  const bool flushes = needs_emulation(mxcsr, has_afp) || (mxcsr & kMxcsrFtz) != 0;
  return ((rounding & 1) << 1 | (rounding >> 1 & 1)) << kFpcrRoundingShift | (flushes ? kFpcrFlush : 0) |
         (has_afp ? kFpcrAsX86 | ((mxcsr & kMxcsrDaz) != 0 ? kFpcrFlushInputs : 0) : 0);
}

// The flags that would change MXCSR or trap, in their places in FPSR.
constexpr uint8_t fpsr_news(uint32_t mxcsr) {
  const uint32_t news = ~mxcsr | unmasked_exceptions(mxcsr);
  return (news & kFpsrInvalid) | (news >> 1 & kFpsrOtherFlags);
}

// For unchecked arithmetic, in which an invalid operation may give another NaN than x86's.
constexpr uint8_t fpsr_triggers(uint32_t mxcsr, bool has_afp) {
  if (!needs_emulation(mxcsr, has_afp)) return has_afp ? 0 : kFpsrInvalid;
  return kFpsrInvalid | kFpsrUnderflow | kFpsrDenormal | fpsr_news(mxcsr);
}

// For arithmetic that repairs its NaNs and its flushing, under an emulated MXCSR. It computes at twice the
// scale, so an overflow may be false.
constexpr uint8_t careful_fpsr_triggers(uint32_t mxcsr) {
  constexpr uint32_t kOfFlushing = kMxcsrFtz | kMxcsrUnderflow | kMxcsrInexact;
  const bool flushing_is_silent = (mxcsr & ~unmasked_exceptions(mxcsr) & kOfFlushing) == kOfFlushing;
  return fpsr_news(mxcsr) | kFpsrOverflow | (flushing_is_silent ? 0 : kFpsrUnderflow) |
         ((mxcsr & kMxcsrDaz) != 0 ? 0 : kFpsrDenormal);
}

// Unless MXCSR is emulated, only a host with AFP raises the denormal flag.
inline constexpr unsigned kFpsrDenormalDistance = 6;
constexpr uint32_t mxcsr_flags_from_fpsr(uint32_t fpsr) {
  return (fpsr & kFpsrInvalid) | (fpsr & kFpsrOtherFlags) << 1 |
         (fpsr & kFpsrDenormal) >> kFpsrDenormalDistance;
}

}  // namespace transom::abi
