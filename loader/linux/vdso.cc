#include "loader/memory/memory.h"
#include "loader/runtime/os.h"

namespace transom::os {

uint64_t map_vdso() {
  static constexpr uint8_t kImage[] = {
#include "loader/linux/vdso/image.inc"
  };
  static constexpr abi::ModuleId kSha256 = {
#include "loader/linux/vdso/sha256.inc"
  };
  return memory::map_builtin(kImage, kSha256);
}

}  // namespace transom::os
