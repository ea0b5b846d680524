// The vector opcodes that become several instructions.
#pragma once

#include "backends/aarch64/assembler.h"

namespace transom::aarch64 {

void emit_arithmetic(Assembler& as, const Inst& inst);
void emit_in_software(Assembler& as, const Inst& inst);

// Where number `index` of abi::kVectorConstants is.
vx::MemOperand vector_constant(unsigned index);

}  // namespace transom::aarch64
