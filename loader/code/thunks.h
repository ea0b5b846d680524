// Private replacements for single instructions: a few instructions, and a branch back.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "loader/abi/thread_state.h"
#include "loader/code/code_memory.h"
#include "loader/code/host_code.h"

namespace transom::code {

using Replacement = std::span<const uint32_t>;  // at most three instructions

// They fill their area from its end, so it can grow downwards. Each ends with its branch.
struct Thunks {
  static constexpr uint64_t kThunkSize = 4 * kInstructionSize;
  static constexpr uint64_t kAreaSize = 64 * kKiB;  // at first

  Range area = {};
  uint64_t used = 0;

  [[nodiscard]] bool is_full() const { return used == area.size(); }

  // The branch to put at `site`, or 0 if there is no room within its reach.
  uint32_t add(uint64_t site, Replacement replacement) {
    const uint64_t back = area.end - used - kInstructionSize;
    const uint64_t start = back - replacement.size_bytes();
    if (is_full() || !is_within_reach(site, start)) return 0;
    const CodeEdit edit({start, back + kInstructionSize});
    std::ranges::copy(replacement, to_pointer<uint32_t>(start));
    instruction_at(back) = encode_branch(back, site + kInstructionSize);
    publish_instructions({start, back + kInstructionSize});
    used += kThunkSize;
    return encode_branch(site, start);
  }

  // The address of a thunk that runs one instruction and goes to `target`, or 0. Only the first thunks are
  // such, so that the search is short.
  uint64_t lead_in(uint32_t instruction, uint64_t target) {
    const uint64_t site = target - kInstructionSize;
    uint64_t start = area.end - (2 * kInstructionSize);
    for (uint64_t seen = 0; seen < std::min(used, kAreaSize / 4); seen += kThunkSize, start -= kThunkSize) {
      if (instruction_at(start) == instruction && site_of(start) == site) return start;
    }
    return used < kAreaSize / 4 && add(site, {&instruction, 1}) != 0 ? start : 0;
  }

  // The branch to put at an outer entry, so that it goes to whatever is found for the guest address; or 0.
  uint32_t redirect(uint64_t entry, uint64_t guest_address) {
    constexpr uint32_t kStub = offsetof(abi::ThreadState, stubs.outer_miss) / sizeof(uint64_t);
    // As if a probe had missed: movz x16; movk x16, twice; mov x19, #0; ldr x17, [x28, stub]; br x17
    const uint32_t words[] = {with_move_immediate(0xd280'0010, guest_address),
                              with_move_immediate(0xf2a0'0010, guest_address >> 16),
                              with_move_immediate(0xf2c0'0010, guest_address >> 32),
                              0xd280'0013,
                              0xf940'0391 | kStub << 10,
                              0xd61f'0220};
    if (!is_within_reach(entry, area.begin)) return 0;
    const uint64_t before = used;
    used = std::min(before + (2 * kThunkSize), area.size());
    const uint64_t thunk = area.end - used;
    if (used - before < sizeof words) return 0;
    const CodeEdit edit({thunk, thunk + sizeof words});
    std::ranges::copy(words, to_pointer<uint32_t>(thunk));
    publish_instructions({thunk, thunk + sizeof words});
    return encode_branch(entry, thunk);
  }

  // The instruction that the thunk at `pc` stands in for; `pc` itself if it is in none.
  [[nodiscard]] uint64_t site_of(uint64_t pc) const {
    if (!Range{area.end - used, area.end}.contains(pc)) return pc;
    const uint64_t branch = align_down(pc, kThunkSize) + kThunkSize - kInstructionSize;
    return branch + ((signed_field(instruction_at(branch), 0, 26) - 1) * kInstructionSize);
  }
};

}  // namespace transom::code
