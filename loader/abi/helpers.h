#pragma once

#include <cstdint>

#include "loader/abi/thread_state.h"

namespace transom::abi {

enum class Helper : uint16_t {
#define HELPER(enumerator, function) enumerator,
#include "loader/abi/helpers.def"
#undef HELPER
};

}  // namespace transom::abi

namespace transom::helpers {

#define HELPER(enumerator, function) void function(abi::ThreadState& state, uint32_t parameter);
#include "loader/abi/helpers.def"
#undef HELPER

}  // namespace transom::helpers
