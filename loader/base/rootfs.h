// --rootfs: an unpacked x86-64 tree in which absolute paths are looked for first.
#pragma once

#include "loader/base/text.h"

namespace transom {

// The host's name for `path`: the file under `root`, kept in `storage`, if there is one, and otherwise `path`
// itself. Symbolic links are resolved as if `root` were /; the last one only if `follow`. `root` may be null.
const char* in_rootfs(const char* root, const char* path, bool follow, Path& storage);

}  // namespace transom
