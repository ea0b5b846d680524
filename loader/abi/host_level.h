#pragma once

#include <cstdint>

#include "loader/abi/variant.h"

namespace transom::abi {

// The highest level that an AArch64 host with this AT_HWCAP and AT_HWCAP2 has.
constexpr FeatureLevel host_level(uint64_t hwcap, uint64_t hwcap2) {
  constexpr uint64_t kCrypto = 0x1f << 3;                      // AES, PMULL, SHA1, SHA2, CRC32
  constexpr uint64_t kV82 = (1 << 8) | (1 << 12) | (1 << 15);  // ATOMICS, ASIMDRDM, LRCPC
  constexpr uint64_t kV85 = (1 << 26) | (1 << 27);             // ILRCPC, FLAGM
  constexpr uint64_t kV85Second = (1 << 7) | (1 << 8);         // FLAGM2, FRINT
  if ((~hwcap & kCrypto) != 0) return FeatureLevel::kBase;
  if ((~hwcap & kV82) != 0) return FeatureLevel::kCrypto;
  if ((~hwcap & kV85) != 0 || (~hwcap2 & kV85Second) != 0) return FeatureLevel::kV82;
  return FeatureLevel::kV85;
}

// prctl(PR_SET_MEM_MODEL, PR_SET_MEM_MODEL_TSO) of Asahi's kernels, which succeeds if the calling thread now
// has x86's ordering. Clones inherit that, and execve ends it.
inline constexpr int kSetMemoryModel = 0x4d4d'444c;
inline constexpr int kTsoMemoryModel = 1;

}  // namespace transom::abi
