#pragma once

#include <cstdint>

namespace transom::x87 {

// An instruction as the unit records it: the low three bits of the escape byte, then the ModRM byte.
struct Opcode {
  uint32_t bits;

  [[nodiscard]] constexpr unsigned escape() const { return bits >> 8; }
  [[nodiscard]] constexpr unsigned modrm() const { return bits & 0xff; }
  [[nodiscard]] constexpr unsigned operation() const { return bits >> 3 & 7; }
  [[nodiscard]] constexpr unsigned index() const { return bits & 7; }  // the i of st(i)
};

}  // namespace transom::x87
