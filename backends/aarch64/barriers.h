#pragma once

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

// Drops each barrier whose work a neighbour does, and those between the parts of one guest instruction's
// access.
void merge_barriers(Function& function);

// For a processor that orders plain accesses. Until this, the barriers keep passes from pairing or moving them.
void drop_access_barriers(Function& function);

}  // namespace transom::aarch64
