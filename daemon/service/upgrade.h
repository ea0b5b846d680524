// After an upgrade, makes this build's images of what an earlier build had in use, from the cache's copies.
#pragma once

#include "daemon/service/library.h"

namespace transom::service {

// The arguments must outlast `background`'s tasks.
void schedule_upgrade(cache::Cache& cache, Library& library, Background& background, Counters& counters);

}  // namespace transom::service
