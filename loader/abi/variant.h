// The choices, beside the guest's bytes, that decide what a translation looks like.
#pragma once

#include <cstdint>

namespace transom::abi {

// Host features come in a few named steps, so that a fleet of machines shares its images.
enum class FeatureLevel : uint8_t {
  kBase,    // ARMv8.0 and nothing optional: Raspberry Pi 4
  kCrypto,  // and CRC32, AES, PMULL, SHA1, SHA2: Cortex-A53
  kV82,     // and LSE, RCpc, RDM: Neoverse N1, Cortex-A55
  kV85,     // and FlagM, FlagM2, RCpc2, FRINTTS, which imply ARMv8.4 and so LSE2: Neoverse V2
  // The same features, on a core that runs `ldapur` as fast as `ldapr`: Neoverse N2, Apple M1. Only
  // Ordering::kOrdered has this level.
  kV85Ldapur,
};

enum class Ordering : uint8_t {
  kSolo,         // plain loads and stores: exact while nothing else can touch the process's memory
  kOrdered,      // x86-TSO
  kHardwareTso,  // the same, from a processor that orders plain accesses itself
};

struct Variant {
  FeatureLevel level = FeatureLevel::kBase;
  Ordering ordering = Ordering::kSolo;

  friend bool operator==(const Variant&, const Variant&) = default;
};

// What code a request for one address wants. All but the first are right under any MXCSR: see mxcsr.h.
enum class Scope : uint8_t {
  kFunctions,      // optimised functions
  kFloatSlowPath,  // likewise, for where those meet a NaN or an emulated MXCSR
  kPreciseBlock,   // up to the next branch or store, with no state point that needs a replay
  kInstruction,    // one instruction, likewise
};

constexpr bool is_optimised(Scope scope) { return scope <= Scope::kFloatSlowPath; }

}  // namespace transom::abi
