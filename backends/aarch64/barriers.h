#pragma once

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

// Drops each barrier whose work a neighbour does, and those between the parts of one guest instruction's
// access.
void merge_barriers(Function& function);

}  // namespace transom::aarch64
