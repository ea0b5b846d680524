#pragma once

#include "ir/function.h"

namespace transom::aarch64 {

// Whether an acquire or a release suits a shared access. Those take one general register, and an aligned
// address.
bool has_ordered_form(const ir::Function& function, const ir::Instruction& access);

// Whether a load keeps x86's order even if it is plain.
//
// Later stores that are releases wait for it anyway. AArch64 also orders a load before any access whose address
// is computed from its value. So it is enough that the next shared load is such an access, unless it is a lane
// access: any other comes before all the rest.
bool is_ordered_by_dependency(const ir::Function& function, const ir::Instruction& load);

}  // namespace transom::aarch64
