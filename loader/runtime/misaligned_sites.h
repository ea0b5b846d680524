// Tells the daemon which of the modules' ordered loads and stores have been misaligned, so that it can
// translate them to forms that do not fault. Later processes then take no signal, and keep sharing those pages.
#pragma once

#include <cstdint>

#include "loader/code/process_memory.h"

namespace transom::runtime {

// For the host's signal handler, which cannot talk to the daemon. It sets the watch kUnreportedSites.
void note_misaligned_site(code::ProcessMemory& memory, uint64_t host_address);

// Call it with no lock held. If the daemon cannot be reached, this process reports nothing more.
void report_misaligned_sites();

}  // namespace transom::runtime
