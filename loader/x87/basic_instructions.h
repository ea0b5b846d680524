// fadd, fmul, fsub, fsubr, fdiv and fdivr in all their forms.
#pragma once

#include "loader/abi/x87_opcode.h"
#include "loader/x87/extended.h"

namespace transom::x87 {

using Opcode = abi::X87Opcode;

// Applies the operation that the opcode's middle field selects to st0 and `other`, and leaves the result in
// st(destination) before popping.
void combine_with_top(abi::X87State& unit, Opcode opcode, Extended other, unsigned destination, bool pops);

}  // namespace transom::x87
