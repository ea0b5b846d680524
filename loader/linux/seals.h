// mseal. The loader keeps the seals itself: the host's would cover whole host pages, and would keep it from
// write-protecting code.
#pragma once

#include <optional>

#include "loader/linux/syscall_table.h"

namespace transom::os {

// The call's result, if it would change a sealed mapping.
std::optional<long> refusal_by_seal(uint32_t number, const Arguments& words);

}  // namespace transom::os
