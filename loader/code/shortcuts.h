// Adapters and links, which spare a busy transfer its detour.
#pragma once

#include <cstdint>

#include "loader/code/process_memory.h"

namespace transom::code {

// An entry of the other kind that leads to this one; or this one, if there is no room for an adapter.
uint64_t adapt_entry(ProcessMemory& memory, uint64_t entry);
// From now on the veneer goes there directly, if it can.
void link_veneer(ProcessMemory& memory, uint64_t veneer, uint64_t entry);

}  // namespace transom::code
