// Private replacements for single instructions: two instructions, and a branch back.
#pragma once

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
    const auto distance = static_cast<int64_t>(thunk - site);
    if (used == kAreaSize || distance <= -kBranchReach + 16 || distance >= kBranchReach - 16) return 0;
    auto* words = to_pointer<uint32_t>(thunk);
    words[0] = replacement[0];
    words[1] = replacement[1];
    words[2] = encode_branch(to_address(words + 2), site + kInstructionSize);
    publish_instructions({thunk, thunk + kThunkSize});
    used += kThunkSize;
    return encode_branch(site, thunk);
  }

  // The instruction that the thunk at `pc` stands in for; `pc` itself if it is in none.
  [[nodiscard]] uint64_t site_of(uint64_t pc) const {
    if (pc - area >= used) return pc;
    const uint64_t branch = align_down(pc, kThunkSize) + (2 * kInstructionSize);
    return branch + ((signed_field(instruction_at(branch), 0, 26) - 1) * kInstructionSize);
  }
};

}  // namespace transom::code
