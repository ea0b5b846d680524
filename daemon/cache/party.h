// Whom the daemon serves, and holds to a share: a user of the host, or a container with all its users.
#pragma once

#include <cstdint>

namespace transom::cache {

// A user's is its uid.
using Party = uint64_t;

constexpr Party container_party(uint64_t number) { return number | uint64_t{1} << 63; }
constexpr bool is_container(Party party) { return party >> 63 != 0; }

}  // namespace transom::cache
