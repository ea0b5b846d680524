// The address-generation pass, between allocation and emission.
//
// An in-order core wants an access's base and index earlier than other operands, so it stalls when they are
// computed just before. For each access this finds what produces them and how many cycles earlier. It then
// bypasses a near producer with an addressing mode or a shifted add, or else moves it further up. The
// blocks of tight loops are then scheduled as a whole (scheduler.h).
//
// State points stay exact: a bypassed producer still runs, and one that writes a guest register never crosses a
// state point.
#pragma once

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

void optimise_addresses(Function& function);

}  // namespace transom::aarch64
