// The guest's view of files in /proc. Each function writes one to `out`, some from the host's open `original`.
#pragma once

#include <string_view>

namespace transom::os {

// The guest's memory that /proc/self/cmdline shows.
std::string_view command_line();
void write_auxv(int out);
void write_cpuinfo(int out, int original);

}  // namespace transom::os
