// What lower layers need of this one: see cache::ProcessHooks and code::ThreadHooks.
#pragma once

namespace transom::runtime {

void set_process_hooks();

}  // namespace transom::runtime
