#include "daemon/cache/build.h"

#include "loader/abi/build_id.h"

namespace transom::cache {

uint64_t build_id() { return abi::kBuildId; }
const char* build_name() { return abi::kBuildName; }
uint64_t abi_id() { return abi::kAbiId; }

}  // namespace transom::cache
