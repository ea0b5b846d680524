#pragma once

#include "tests/isa/forms.h"
#include "tests/isa/snippet.h"
#include "tests/isa/values.h"

namespace transom::isa {

// One instruction of `form`, followed by both exits. A branch that is taken goes to the second.
Snippet single_instruction(const Form& form, uint64_t seed, uint64_t address, size_t cases,
                           const Hazards& hazards);

}  // namespace transom::isa
