// x86 lets any access be misaligned; AArch64's ordered and atomic ones fault. These finish them.
#pragma once

#include <optional>

#include "loader/runtime/host_context.h"

namespace transom::runtime {

// Whether a load or store instruction writes.
bool writes_memory(uint32_t word);

struct Finish {
  enum Outcome : uint8_t {
    kDone,       // the thread can go on
    kLoaded,     // a load-exclusive was done: step to the next boundary, and call finish_exclusive there
    kFailed,     // nothing was done, and `failure` says why
    kForbidden,  // x86 wants this one aligned too
    kStepAside,  // it writes to code: run the guest's instruction by itself
  };

  Outcome outcome;
  FailedAccess failure = {};
};

Finish finish_misaligned(code::ProcessMemory& memory, HostContext& context);

// The thread has reached the boundary after a misaligned load-exclusive. If that is the store, does it: the
// host might only fail it, for ever.
Finish finish_exclusive(code::ProcessMemory& memory, HostContext& context);

}  // namespace transom::runtime
