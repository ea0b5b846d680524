#pragma once

#include "daemon/elf/elf_file.h"
#include "daemon/frontend/guest_code.h"

namespace transom::elf {

// The file's code, with every hint that its tables offer. The result points into the file's bytes.
frontend::GuestCode guest_code(const ElfFile& file);

}  // namespace transom::elf
