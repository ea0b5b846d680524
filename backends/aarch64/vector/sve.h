// The few sequences that use SVE, on the 128 bits that its registers share with NEON's.
#pragma once

#include "backends/aarch64/assembler.h"

namespace transom::aarch64 {

void emit_all_lanes(Assembler& as, const Inst& inst);
void emit_load_lanes(Assembler& as, const Inst& inst);
void emit_find_in_set(Assembler& as, const Inst& inst);

}  // namespace transom::aarch64
