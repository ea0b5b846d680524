// What the kernel says of a process, in its folder of /proc. That is named from `directory`, with a final
// slash.
#pragma once

#include <optional>
#include <string_view>

#include "loader/base/bits.h"
#include "loader/base/text.h"

namespace transom::os {

struct FileMapping {
  Range range;      // the host's
  uint64_t offset;  // in the file, of the address that was asked about
};

// Appends the name of the file that is mapped at `address`, if one is.
std::optional<FileMapping> find_mapped_file(int directory, std::string_view folder, uint64_t address,
                                            Path& name);

// Appends the name of the process's program, if it is a guest: see publish_program.
bool published_program(int directory, std::string_view folder, Path& name);

}  // namespace transom::os
