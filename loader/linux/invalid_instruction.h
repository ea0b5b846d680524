#pragma once

#include <cstdint>

namespace transom::os {

// The guest is about to die of the instruction at `address`: tells the user where that is, unless the program
// meant it (ud2 and its kin).
void report_invalid_instruction(uint64_t address);

}  // namespace transom::os
