// Stretches of code that the translator takes as a whole, which chance alone would seldom write.
#pragma once

#include "tests/isa/straight_line.h"

namespace transom::isa {

// Vector instructions in groups of one shape.
const std::vector<std::vector<Form>>& vector_shapes(Mode mode);

// Rounds that mostly alternate between two registers, with some of `forms` between.
void emit_sha_rounds(const std::vector<Form>& forms, Random& random, const Hazards& hazards, Context& context,
                     Assembler& code);

// x87 instructions that mostly find the stack as they need it. The status word ends up in ax.
void emit_x87_chain(Random& random, Context& context, Assembler& code);

}  // namespace transom::isa
