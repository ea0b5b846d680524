#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>

namespace transom::cache {

using Digest = std::array<uint8_t, 32>;

// The SHA-256 of the parts, end to end. Arm cores have instructions for it.
Digest sha256(std::initializer_list<std::span<const uint8_t>> parts);

}  // namespace transom::cache
