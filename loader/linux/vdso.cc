#include "loader/memory/memory.h"
#include "loader/runtime/os.h"

namespace transom::os {

uint64_t map_vdso() {
  static constexpr uint8_t kImage[] = {
#include "loader/linux/vdso/image.inc"
  };
  return memory::map_builtin(kImage);
}

}  // namespace transom::os
