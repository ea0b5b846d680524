#pragma once

#include <cstdint>

#include "loader/abi/variant.h"

namespace transom::abi {

inline constexpr uint64_t kCpuid = 1 << 11;  // in AT_HWCAP: the kernel emulates reads of the ID registers

// qemu-user leaves AFP out of AT_HWCAP2. A kernel that reports MOPS does not, so no real host takes the trap.
inline bool has_afp(uint64_t hwcap, uint64_t hwcap2) {
  constexpr uint64_t kAfp = 1 << 20;
  constexpr uint64_t kMops = uint64_t{1} << 43;
  if ((hwcap2 & kAfp) != 0) return true;
  if ((hwcap2 & kMops) == 0 || (hwcap & kCpuid) == 0) return false;
  uint64_t features = 0;
#ifdef __aarch64__
  asm volatile("mrs %0, id_aa64mmfr1_el1" : "=r"(features));
#endif
  return (features >> 44 & 0xf) != 0;
}

// The highest level that an AArch64 host with this AT_HWCAP and AT_HWCAP2 has.
inline FeatureLevel host_level(uint64_t hwcap, uint64_t hwcap2) {
  constexpr uint64_t kCrypto = 0x1f << 3;                      // AES, PMULL, SHA1, SHA2, CRC32
  constexpr uint64_t kV82 = (1 << 8) | (1 << 12) | (1 << 15);  // ATOMICS, ASIMDRDM, LRCPC
  constexpr uint64_t kV85 = (1 << 26) | (1 << 27);             // ILRCPC, FLAGM
  constexpr uint64_t kV85Second = (1 << 7) | (1 << 8);         // FLAGM2, FRINT
  if ((~hwcap & kCrypto) != 0) return FeatureLevel::kBase;
  if ((~hwcap & kV82) != 0) return FeatureLevel::kCrypto;
  if ((~hwcap & kV85) != 0 || (~hwcap2 & kV85Second) != 0) return FeatureLevel::kV82;
  return has_afp(hwcap, hwcap2) ? FeatureLevel::kV87 : FeatureLevel::kV85;
}

// SVE2 with its bit permutes. Cores of one level differ in this, and few instructions gain by it, so translated
// code asks ThreadState::has_sve2.
constexpr bool has_sve2(uint64_t hwcap, uint64_t hwcap2) {
  constexpr uint64_t kSve = 1 << 22;
  constexpr uint64_t kSve2 = (1 << 1) | (1 << 4);  // SVE2, SVEBITPERM
  return (hwcap & kSve) != 0 && (~hwcap2 & kSve2) == 0;
}

// Neoverse V2 and V3 and Cortex-X3, X4 and X925 run `ldapur` slowly, and one chip may mix cores. So this names
// the chips known to have none of them.
constexpr bool has_fast_ldapur(uint64_t midr) {
  constexpr unsigned kArm = 0x41;
  constexpr unsigned kApple = 0x61;
  constexpr unsigned kMicrosoft = 0x6d;
  constexpr unsigned kNeoverseN2 = 0xd49;
  constexpr unsigned kNeoverseN3 = 0xd8e;
  const unsigned implementer = midr >> 24 & 0xff;
  const unsigned part = midr >> 4 & 0xfff;
  return implementer == kApple ||
         ((implementer == kArm || implementer == kMicrosoft) && (part == kNeoverseN2 || part == kNeoverseN3));
}

// The level of this host's ordered code, given that of its solo code. Reading MIDR_EL1 traps to the kernel.
inline FeatureLevel ordered_level(FeatureLevel solo, uint64_t hwcap) {
  if (solo == with_fast_ldapur(solo) || (hwcap & kCpuid) == 0) return solo;
  uint64_t midr = 0;
#ifdef __aarch64__
  asm volatile("mrs %0, midr_el1" : "=r"(midr));
#endif
  return has_fast_ldapur(midr) ? with_fast_ldapur(solo) : solo;
}

// prctl(PR_SET_MEM_MODEL, PR_SET_MEM_MODEL_TSO) of Asahi's kernels, which succeeds if the calling thread now
// has x86's ordering. Clones inherit that, and execve ends it.
inline constexpr int kSetMemoryModel = 0x4d4d'444c;
inline constexpr int kTsoMemoryModel = 1;

}  // namespace transom::abi
