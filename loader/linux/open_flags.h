#pragma once

#include <concepts>

namespace transom::os {

// Turns the guest's open flags into the host's, and back. Two pairs of bits have changed places: x86-64's
// O_DIRECT and O_LARGEFILE are AArch64's O_DIRECTORY and O_NOFOLLOW, and the other way round.
template <std::integral Flags>
constexpr Flags exchange_open_flags(Flags flags) {
  constexpr Flags kLowPair = 0140000;
  const Flags difference = (flags ^ (flags >> 2)) & kLowPair;
  return flags ^ difference ^ (difference << 2);
}

}  // namespace transom::os
