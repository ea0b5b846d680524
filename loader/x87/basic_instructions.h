// fadd, fmul, fsub, fsubr, fdiv and fdivr in all their forms.
#pragma once

#include "loader/x87/extended.h"
#include "loader/x87/register_stack.h"

namespace transom::x87 {

// Applies the operation that the opcode's middle field selects to st0 and `other`, and leaves the result in
// st(destination) before popping.
void combine_with_top(abi::X87State& unit, Opcode opcode, Extended other, unsigned destination, bool pops);

}  // namespace transom::x87
