// How MXCSR lives on the host.
//
// ThreadState::mxcsr holds its controls, and the sticky flags that were last loaded; FPSR holds those raised
// since. To load MXCSR, set that field, FPCR and kFloatModeRegister from it, and clear FPSR.
//
// FPCR's one flush bit stands for both DAZ and FTZ, and follows DAZ. While the two differ, kFloatModeRegister
// holds a NaN. Arithmetic compares each result with that register, so it then takes its exact path every time.
#pragma once

#include <cstdint>

namespace transom::abi {

inline constexpr uint32_t kMxcsrInvalid = 1 << 0;
inline constexpr uint32_t kMxcsrDenormal = 1 << 1;
inline constexpr uint32_t kMxcsrZeroDivide = 1 << 2;
inline constexpr uint32_t kMxcsrOverflow = 1 << 3;
inline constexpr uint32_t kMxcsrUnderflow = 1 << 4;
inline constexpr uint32_t kMxcsrInexact = 1 << 5;
inline constexpr unsigned kMxcsrDazBit = 6;
inline constexpr unsigned kMxcsrRoundingShift = 13;  // nearest, down, up, towards zero
inline constexpr unsigned kMxcsrFtzBit = 15;

inline constexpr unsigned kFpcrRoundingShift = 22;  // nearest, up, down, towards zero
inline constexpr unsigned kFpcrFlushBit = 24;
inline constexpr uint32_t kFpsrInvalid = 1 << 0;
inline constexpr uint32_t kFpsrZeroDivide = 1 << 1;
inline constexpr uint32_t kFpsrOverflow = 1 << 2;
inline constexpr uint32_t kFpsrUnderflow = 1 << 3;
inline constexpr uint32_t kFpsrOtherFlags = 0x1e;  // each is one place below its twin in MXCSR

constexpr uint32_t fpcr_rounding(uint32_t x86_rounding) {
  return ((x86_rounding & 1) << 1 | (x86_rounding >> 1 & 1)) << kFpcrRoundingShift;
}

constexpr uint32_t fpcr_from_mxcsr(uint32_t mxcsr) {
  return fpcr_rounding(mxcsr >> kMxcsrRoundingShift) | (mxcsr >> kMxcsrDazBit & 1) << kFpcrFlushBit;
}

// The low 64 bits of kFloatModeRegister.
constexpr uint64_t float_mode_from_mxcsr(uint32_t mxcsr) {
  return -uint64_t{(mxcsr >> kMxcsrDazBit ^ mxcsr >> kMxcsrFtzBit) & 1};
}

// What the guest sees. A result flushed to zero is inexact on x86 alone.
constexpr uint32_t current_mxcsr(uint32_t stored, uint32_t fpsr) {
  return stored | (fpsr & kFpsrInvalid) | (fpsr & kFpsrOtherFlags) << 1 | (fpsr & kFpsrUnderflow) << 2;
}

}  // namespace transom::abi
