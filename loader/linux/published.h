// What the kernel says of a process, in its folder of /proc. That is named from `directory`, with a final
// slash.
#pragma once

#include <optional>
#include <string_view>

#include "loader/base/text.h"

namespace transom::os {

// Appends the name of the file that is mapped at `address`, if one is, and returns the offset in it.
std::optional<uint64_t> find_mapped_file(int directory, std::string_view folder, uint64_t address, Path& name);

// Appends the name of the process's program, if it is a guest: see publish_program.
bool published_program(int directory, std::string_view folder, Path& name);

}  // namespace transom::os
