// Private replacements for single instructions: two instructions, and a branch back.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "loader/code/host_code.h"

namespace transom::code {

using Replacement = std::array<uint32_t, 2>;

struct Thunks {
  static constexpr uint64_t kThunkSize = 4 * kInstructionSize;
  static constexpr uint64_t kAreaSize = 64 * kKiB;

  uint64_t area = 0;
  uint64_t used = 0;

  // The branch to put at `site`, or 0 if there is no room within its reach.
  uint32_t add(uint64_t site, const Replacement& replacement) {
    const uint64_t thunk = area + used;
    if (used == kAreaSize || !is_within_reach(site, thunk)) return 0;
    auto* words = to_pointer<uint32_t>(thunk);
    words[0] = replacement[0];
    words[1] = replacement[1];
    words[2] = encode_branch(to_address(words + 2), site + kInstructionSize);
    publish_instructions({thunk, thunk + kThunkSize});
    used += kThunkSize;
    return encode_branch(site, thunk);
  }

  // The address of a thunk that runs one instruction and goes to `target`, or 0. Most of the area stays free
  // for replacements, which save far more.
  uint64_t lead_in(uint32_t instruction, uint64_t target) {
    const uint64_t site = target - kInstructionSize;
    const uint64_t end = area + std::min(used, kAreaSize / 4);
    for (uint64_t thunk = area; thunk < end; thunk += kThunkSize) {
      if (instruction_at(thunk) == instruction && site_of(thunk) == site) return thunk;
    }
    return used < kAreaSize / 4 && add(site, {instruction, kNop}) != 0 ? end : 0;
  }

  // The instruction that the thunk at `pc` stands in for; `pc` itself if it is in none.
  [[nodiscard]] uint64_t site_of(uint64_t pc) const {
    if (pc - area >= used) return pc;
    const uint64_t branch = align_down(pc, kThunkSize) + (2 * kInstructionSize);
    return branch + ((signed_field(instruction_at(branch), 0, 26) - 1) * kInstructionSize);
  }
};

}  // namespace transom::code
