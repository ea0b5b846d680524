// The filter that the host's kernel gets for a guest's. The loader judges the guest's calls exactly, but code
// that took the loader over could make any host call: this allows it only what own_calls.h and the guest's
// filter do.
#pragma once

#include "loader/base/array.h"
#include "loader/linux/seccomp/bpf.h"

namespace transom::os {

// With `judges_arguments` the result includes a copy of the guest's filter where that helps, and may be too
// long for the kernel. Without, a call that keeps its arguments is allowed if any arguments would be.
void build_host_filter(bpf::Program guest, bool judges_arguments, Array<sock_filter>& host);

}  // namespace transom::os
