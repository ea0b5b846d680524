// The guests' vDSOs. The loader carries them, and the daemon knows them for public code.
#pragma once

#include <cstdint>
#include <span>

#include "loader/abi/cache_layout.h"

namespace transom::abi {

inline constexpr uint8_t kVdso[] = {
#include "loader/abi/vdso/image.inc"
};
inline constexpr ModuleId kVdsoModule = {
#include "loader/abi/vdso/sha256.inc"
};

inline constexpr uint8_t kVdso32[] = {
#include "loader/abi/vdso/image_i386.inc"
};
inline constexpr ModuleId kVdso32Module = {
#include "loader/abi/vdso/sha256_i386.inc"
};
// From its entry point, which is __kernel_vsyscall.
inline constexpr uint64_t kSigreturnOffset = 16;
inline constexpr uint64_t kRtSigreturnOffset = 32;

struct Vdso {
  std::span<const uint8_t> image;
  const ModuleId& module;
};

constexpr Vdso vdso_for(bool is_32_bit) {
  return is_32_bit ? Vdso{kVdso32, kVdso32Module} : Vdso{kVdso, kVdsoModule};
}

constexpr bool is_vdso(const ModuleId& module) { return module == kVdsoModule || module == kVdso32Module; }

}  // namespace transom::abi
