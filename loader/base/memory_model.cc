#include "loader/base/memory_model.h"

#include "loader/abi/host_level.h"
#include "loader/base/syscall.h"

namespace transom {

bool request_hardware_tso() { return sys(SYS_prctl, abi::kSetMemoryModel, abi::kTsoMemoryModel) == 0; }

}  // namespace transom
