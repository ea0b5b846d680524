// What the files that select vector ops share.
#pragma once

#include "backends/aarch64/selection.h"
#include "ir/vector.h"

namespace transom::aarch64 {

// Appends a machine instruction whose result is a new vector register.
inline Reg define_vector(Selection& s, Inst inst) {
  inst.d = s.code.new_vector();
  return s.code.emit(inst);
}

Reg select_vector_constant(Selection& s, ir::Halves halves);
Reg select_shuffle(Selection& s, const ir::Instruction& shuffle);
// Gives kNoReg for an op that gains nothing from its arguments' instructions. It takes all packs.
Reg select_combined(Selection& s, const ir::Instruction& instruction);
// The ops of ir::kFloatFamily.
Reg select_float(Selection& s, const ir::Instruction& instruction);
// The branch that is taken if a FloatIsExact is true.
Inst branch_if_exact(Selection& s, Value truth);

}  // namespace transom::aarch64
