// Where Transom's SSE arithmetic is known to differ from a real processor's, as docs/processor.md lists. The
// manuals do define these, so each is hidden as narrowly as it can be.
#pragma once

#include "tests/isa/snippet.h"

namespace transom::isa {

// For a single instruction, in the `output` of a case.
void erase_departures(const Instruction& instruction, State input, State& output);

// A program passes its differences on, so it starts from an MXCSR with which they cannot show.
void avoid_departures(State& input);

}  // namespace transom::isa
