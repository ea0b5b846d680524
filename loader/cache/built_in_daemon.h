// The statically linked transomd that the loader's file carries. It runs without execve, which would need a
// path to the loader or a copy in a memfd, and a container may allow neither.
#pragma once

namespace transom::cache {

// A development build has none.
bool has_built_in_daemon();

// Turns this process, a child with one thread and no signal handlers, into that daemon. `arguments` ends with
// null. Returns only an error.
long run_built_in_daemon(const char* const* arguments);

}  // namespace transom::cache
