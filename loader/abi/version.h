#pragma once

namespace transom {

inline constexpr const char* kVersion = "0.1.0";

}  // namespace transom
