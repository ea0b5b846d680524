#pragma once

#include <functional>
#include <string>

#include "daemon/posix/descriptor.h"

namespace transom::ctl {

// Puts what `write` writes at `path`, once it is all on disk. If that throws, or a signal such as SIGINT ends
// the process, `path` stays as it was and nothing is left beside it. One thread at a time.
void replace_file(const std::string& path, mode_t mode,
                  const std::function<void(const posix::Descriptor&)>& write);

}  // namespace transom::ctl
