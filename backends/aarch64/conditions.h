// Truth values as the conditions of branches and selects.
#pragma once

#include "backends/aarch64/selection.h"

namespace transom::aarch64 {

// Sets NZCV so that the result tells whether a value is true.
Cond select_condition(Selection& s, Value truth);
// The branch that is taken if a value is true. The caller gives it a target, and emits it.
Inst branch_if(Selection& s, Value truth);
// The value whose zeroness or sign decides a Test, if a branch can look at that instead of at flags.
Value value_to_test(const Selection& s, const ir::Instruction& test);

}  // namespace transom::aarch64
