// /proc/self/exe of a program that has no name: a deleted file, or a memfd. The loader keeps no descriptor of
// the program, and only a privileged process may open a mapping's file. Any other gets a sealed copy, made from
// the mapping.
#pragma once

#include "loader/base/bits.h"
#include "loader/base/text.h"

namespace transom::os {

inline constexpr std::string_view kDeleted = " (deleted)";

// Replaces the kernel's `name` for the program, which the host maps at `mapping`, by a path that opens it.
void find_way_to_program(Range mapping, Path& name);

// A program that was started from such a copy keeps the first one's name.
const char* shown_name(const Path& name);

}  // namespace transom::os
