#pragma once

#include <cstdint>

namespace transom::os {

// Secures the way to the daemon if these flags of clone or unshare ask for a namespace that could cut it.
void prepare_for_namespaces(uint64_t flags);

}  // namespace transom::os
