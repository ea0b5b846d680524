// loader/abi/build_id.h behind functions, so that an edit to the translator recompiles one small file.
#pragma once

#include <cstdint>

namespace transom::cache {

uint64_t build_id();
const char* build_name();
uint64_t abi_id();

}  // namespace transom::cache
