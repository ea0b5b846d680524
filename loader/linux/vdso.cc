#include "loader/abi/vdso.h"

#include "loader/memory/memory.h"
#include "loader/runtime/os.h"

namespace transom::os {

uint64_t map_vdso() { return memory::map_builtin(abi::kVdso, abi::kVdsoModule); }

}  // namespace transom::os
