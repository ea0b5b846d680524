#pragma once

#include "ir/function.h"

namespace transom::ir {

// Checks the shape of blocks, the types of arguments against the op table, that each value is defined where it
// is used, and that no guest instruction can fault after changing the guest context. Throws std::logic_error.
void verify(const Function& function);

}  // namespace transom::ir
