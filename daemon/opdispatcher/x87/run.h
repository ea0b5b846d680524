// Consecutive x87 instructions as one RUN: their stack slots are resolved here, their values stay in host
// registers, and the unit is checked and updated once. Whatever is unusual takes them one by one through the
// loader's helpers.
//
// Simple integer instructions among them wait until the run is over.
//
// Runs with arithmetic are large, and most are never reached. So only slow-path code has them, or the way
// through the helpers, and other code goes there when it needs either.
#pragma once

#include <span>

#include "daemon/opdispatcher/dispatcher.h"
#include "daemon/opdispatcher/flag_lookahead.h"

namespace transom::opdispatcher::x87 {

constexpr bool is_escape(const frontend::Instruction& instruction) {
  return instruction.opcode >= 0xd8 && instruction.mnemonic >= ZYDIS_MNEMONIC_F2XM1 &&
         instruction.mnemonic <= ZYDIS_MNEMONIC_FYL2XP1;
}

// Emits a run from the start of `instructions`, if there is one, and says how many it took. It may end the
// block.
size_t lift_run(Dispatcher& d, std::span<const frontend::Instruction> instructions, FlagLookahead& flags);

}  // namespace transom::opdispatcher::x87
