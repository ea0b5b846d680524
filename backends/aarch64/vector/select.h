// What the files that select vector ops share.
#pragma once

#include "backends/aarch64/selector.h"
#include "ir/vector.h"

namespace transom::aarch64 {

// Appends a machine instruction whose result is a new vector register.
inline Reg define_vector(Selector& s, Inst inst) {
  inst.d = s.new_vector();
  return s.emit(inst);
}

Reg select_vector_constant(Selector& s, ir::Halves halves);
Reg select_shuffle(Selector& s, const ir::Instruction& shuffle);
// The ops from FloatAdd to WriteFloatStatus.
Reg select_float(Selector& s, const ir::Instruction& instruction);

}  // namespace transom::aarch64
