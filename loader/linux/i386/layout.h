// Converts the structures of structures.def, between buffers in the loader's own memory.
#pragma once

#include <cstddef>
#include <cstdint>

namespace transom::os::i386 {

enum Layout : uint8_t {
#define STRUCTURE(name, fields) name,
#include "loader/linux/i386/structures.def"
};

inline constexpr size_t kLargestStructure = 264;

struct Sizes {
  size_t narrow;  // on i386
  size_t wide;    // on x86-64
};

Sizes sizes_of(Layout layout);

// Neither writes any padding. narrow() returns false if a value did not fit, and was cut short.
void widen(Layout layout, const void* narrow, void* wide);
bool narrow(Layout layout, const void* wide, void* narrow);

// The calls that predate 32-bit ids take 0xffff for "no change", and show this in place of a larger id.
inline constexpr uint16_t kOverflowId = 65534;
constexpr uint32_t widen_id(uint16_t id) { return id == UINT16_MAX ? UINT32_MAX : id; }
constexpr uint16_t narrow_id(uint32_t id) { return id > UINT16_MAX ? kOverflowId : id; }

}  // namespace transom::os::i386
