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
  kV87,        // kV85 and AFP, with which floating point is x86's: Neoverse V3
  kV87Ldapur,  // likewise, with a fast `ldapur`: Neoverse N3
};
inline constexpr FeatureLevel kLastLevel = FeatureLevel::kV87Ldapur;

// For a level that has no such twin, the level itself.
constexpr FeatureLevel with_fast_ldapur(FeatureLevel level) {
  using enum FeatureLevel;
  return level == kV85 ? kV85Ldapur : level == kV87 ? kV87Ldapur : level;
}
constexpr FeatureLevel without_fast_ldapur(FeatureLevel level) {
  using enum FeatureLevel;
  return level == kV85Ldapur ? kV85 : level == kV87Ldapur ? kV87 : level;
}

// ORDER: a level has the features of all those before it, except for a fast `ldapur`.
constexpr bool includes(FeatureLevel level, FeatureLevel wanted) {
  return level >= wanted && (wanted == without_fast_ldapur(wanted) || level != without_fast_ldapur(level));
}
static_assert(includes(FeatureLevel::kV87, FeatureLevel::kV85) &&
              includes(FeatureLevel::kV87Ldapur, FeatureLevel::kV85Ldapur) &&
              !includes(FeatureLevel::kV87, FeatureLevel::kV85Ldapur));

enum class Ordering : uint8_t {
  kSolo,         // plain loads and stores: exact while nothing else can touch the process's memory
  kOrdered,      // x86-TSO
  kHardwareTso,  // the same, from a processor that orders plain accesses itself
};

// The guest processor's mode, which its segment registers decide: see segments.h.
enum class Mode : uint8_t {
  k64,
  k32,           // where ds, es and ss all start at zero
  k32Segmented,  // where they do not
};
inline constexpr unsigned kModeCount = 3;

struct Variant {
  constexpr Variant() : Variant(FeatureLevel::kBase, Ordering::kSolo) {}
  constexpr Variant(FeatureLevel level, Ordering ordering, Mode mode = Mode::k64)
      : level(level), ordering(ordering), mode(mode) {}

  FeatureLevel level;
  Ordering ordering : 4;
  // Of generated code. A module's header names the one mode that its images are for, so theirs is the default.
  Mode mode : 4;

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
