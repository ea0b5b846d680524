// What the kernel says of a process, in its folder of /proc. That is named from `directory`, with a final
// slash.
#pragma once

#include <optional>
#include <string_view>

#include "loader/base/bits.h"
#include "loader/base/function_ref.h"
#include "loader/base/text.h"
#include "loader/linux/maps_line.h"

namespace transom::os {

// Visits the lines of its maps for as long as that returns true.
void for_each_host_mapping(int directory, std::string_view folder, FunctionRef<bool(const MapsLine&)> visit);

struct FileMapping {
  Range range;      // the host's
  uint64_t offset;  // in the file, of the address that was asked about
};

// Appends the name of the file that is mapped at `address`, if one is.
std::optional<FileMapping> find_mapped_file(int directory, std::string_view folder, uint64_t address,
                                            Path& name);

// Its program's entry point, if it is a guest: see publish_program.
std::optional<uint64_t> published_entry(int directory, std::string_view folder);

// Appends the name of its program, if it is a guest.
bool published_program(int directory, std::string_view folder, Path& name);

}  // namespace transom::os
