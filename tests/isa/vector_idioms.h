// Short sequences of vector instructions that the optimiser has rules for, and near misses of them.
#pragma once

#include "tests/isa/straight_line.h"

namespace transom::isa {

// A small expression, whose intermediate results are mostly overwritten.
void emit_vector_expression(Random& random, Context& context, Assembler& code);

// Moves that need alignment, through registers whose low bits can be deduced. With `may_fault` a few lack it.
void emit_aligned_moves(Random& random, bool may_fault, Context& context, Assembler& code);

}  // namespace transom::isa
