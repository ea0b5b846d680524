#pragma once

#include "ir/function.h"

namespace transom::aarch64 {

// Whether a load keeps x86's order even if it is plain.
//
// Later stores are releases, so they wait for it anyway. AArch64 also orders a load before any access whose
// address is computed from its value. So it is enough that the next shared load is such an access: that one is
// an acquire, or is ordered in this way itself, and so comes before all the rest.
bool is_ordered_by_dependency(const ir::Function& function, const ir::Instruction& load);

}  // namespace transom::aarch64
