// PR_SET_MDWE. The host's kernel keeps the setting and enforces it, on the loader too: see code/code_memory.h.
#pragma once

#include <cstdint>

namespace transom::os {

long deny_write_execute(uint64_t flags, uint64_t third, uint64_t fourth, uint64_t fifth);

}  // namespace transom::os
