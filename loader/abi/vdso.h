// The guest's vDSO. The loader carries it, and the daemon knows it for public code.
#pragma once

#include <cstdint>

#include "loader/abi/cache_layout.h"

namespace transom::abi {

inline constexpr uint8_t kVdso[] = {
#include "loader/abi/vdso/image.inc"
};
inline constexpr ModuleId kVdsoModule = {
#include "loader/abi/vdso/sha256.inc"
};

}  // namespace transom::abi
