#pragma once

#include "daemon/elf/elf_file.h"
#include "daemon/frontend/guest_code.h"

namespace transom::elf {

// The file's code, with every hint that its tables offer. The result points into the file's bytes.
frontend::GuestCode guest_code(const ElfFile& file);

bool is_code(const frontend::GuestCode& code, uint64_t address, uint64_t size = 1);
// Of functions that overlap, the one that starts first stays, or else the one that was found first.
void sort_hints(frontend::GuestCode& code);

}  // namespace transom::elf
