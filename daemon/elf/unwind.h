#pragma once

#include <vector>

#include "daemon/elf/elf_file.h"
#include "daemon/frontend/guest_code.h"

namespace transom::elf {

// The code that each entry of .eh_frame describes, in the table's order.
std::vector<frontend::AddressRange> unwind_ranges(const ElfFile& file);

}  // namespace transom::elf
