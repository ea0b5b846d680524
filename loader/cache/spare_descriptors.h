#pragma once

#include "loader/base/function_ref.h"

namespace transom::cache {

// For a guest that has used up its descriptors: runs `work` on a short-lived host thread whose own copy of the
// table has room, and in which `needed` is still open. Returns what `work` does, or -EMFILE.
long with_spare_descriptors(int needed, FunctionRef<long()> work);

}  // namespace transom::cache
