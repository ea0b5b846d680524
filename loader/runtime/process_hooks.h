// What loader/cache needs of the layers above it: see cache::ProcessHooks.
#pragma once

namespace transom::runtime {

void set_process_hooks();

}  // namespace transom::runtime
