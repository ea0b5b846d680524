#pragma once

#include <cstdint>

namespace transom::abi {

// An instruction as the unit records it: the low three bits of the escape byte, then the ModRM byte.
struct X87Opcode {
  uint32_t bits;

  [[nodiscard]] constexpr unsigned escape() const { return bits >> 8; }
  [[nodiscard]] constexpr unsigned modrm() const { return bits & 0xff; }
  [[nodiscard]] constexpr unsigned operation() const { return bits >> 3 & 7; }
  [[nodiscard]] constexpr unsigned index() const { return bits & 7; }  // the i of st(i)
  // Its place on the opcode map, in two octal digits: the escape byte less D8, and the operation.
  [[nodiscard]] constexpr unsigned map_position() const { return escape() << 3 | operation(); }
};

}  // namespace transom::abi
