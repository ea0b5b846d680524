// The few AArch64 instructions that the loader writes, and making them fit to run.
#pragma once

#include <cstdint>

#include "loader/base/bits.h"

namespace transom::code {

inline constexpr uint64_t kInstructionSize = 4;
inline constexpr int64_t kBranchReach = 128 * kMiB;

inline constexpr uint32_t kNop = 0xd503'201f;

// With room to spare for a thunk's own length.
constexpr bool is_within_reach(uint64_t from, uint64_t to) {
  const auto distance = static_cast<int64_t>(to - from);
  return distance > -kBranchReach + 16 && distance < kBranchReach - 16;
}

constexpr uint32_t encode_brk(uint32_t number) { return 0xd420'0000 | number << 5; }
constexpr bool is_brk(uint32_t word) { return (word & 0xffe0'001f) == 0xd420'0000; }
constexpr bool is_branch(uint32_t word) { return (word & 0x7c00'0000) == 0x1400'0000; }  // b or bl
constexpr uint32_t encode_branch(uint64_t from, uint64_t to) {
  return 0x1400'0000 | ((to - from) >> 2 & 0x3ff'ffff);
}

// For a movz or movk whose immediate is 0.
constexpr uint32_t with_move_immediate(uint32_t word, uint64_t number) { return word | (number & 0xffff) << 5; }

constexpr uint32_t field(uint32_t word, unsigned low, unsigned width) {
  return word >> low & ((1U << width) - 1);
}
constexpr int64_t signed_field(uint32_t word, unsigned low, unsigned width) {
  return static_cast<int32_t>(word << (32 - low - width)) >> (32 - width);
}

inline uint32_t& instruction_at(uint64_t address) { return *to_pointer<uint32_t>(address); }

// Cleans and invalidates the caches of every core. Another thread needs an `isb` before it is sure to see the
// change: each has one whenever the loader hands it an address.
inline void publish_instructions(Range range) {
  __builtin___clear_cache(to_pointer<char>(range.begin), to_pointer<char>(range.end));
}

}  // namespace transom::code
