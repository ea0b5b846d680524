// The guest's view of files in /proc. Each function writes one to `out`, some from the host's open `original`.
#pragma once

namespace transom::os {

void write_command_line(int out);
void write_auxv(int out);
void write_maps(int out, int original);
void write_cpuinfo(int out, int original);

}  // namespace transom::os
