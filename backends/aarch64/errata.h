#pragma once

#include "backends/aarch64/assembler.h"

namespace transom::aarch64 {

// Emits the `nop`s that keep an instruction from completing a sequence of Cortex-A53 erratum 835769 or 843419,
// wherever its unit is placed.
void avoid_errata(Assembler& as, const Inst& next);

}  // namespace transom::aarch64
