#pragma once

#include <algorithm>
#include <cerrno>

#include "loader/base/guest_copy.h"

namespace transom::os {

// Reads a structure that the guest passes with its size, as openat2 and clone3 do: an older, shorter one is
// padded with zeros, and a newer one must hold zeros in what is not known. Returns 0 or a negated error number.
template <typename T>
long read_extensible(T& value, uint64_t address, uint64_t size, uint64_t first_size) {
  if (size < first_size) return -EINVAL;
  if (size > kGuestPageSize) return -E2BIG;
  for (uint64_t offset = sizeof value; offset < size; ++offset) {
    const auto byte = read_guest<uint8_t>(address + offset);
    if (!byte) return -EFAULT;
    if (*byte != 0) return -E2BIG;
  }
  value = {};
  return copy_from_guest(&value, address, std::min<uint64_t>(size, sizeof value)) ? 0 : -EFAULT;
}

}  // namespace transom::os
