// Vectors that translated code often needs and no one instruction makes. Each thread's state has a copy, one
// load away.
#pragma once

#include <array>
#include <cstdint>

namespace transom::abi {

using VectorConstant = std::array<uint64_t, 2>;

// Bit i in lane i; for bytes, within each half.
constexpr VectorConstant lane_weights(unsigned lane_size) {
  switch (lane_size) {
    case 1: return {0x8040'2010'0804'0201, 0x8040'2010'0804'0201};
    case 2: return {0x0008'0004'0002'0001, 0x0080'0040'0020'0010};
    case 4: return {0x0000'0002'0000'0001, 0x0000'0008'0000'0004};
    default: return {1, 2};
  }
}

inline constexpr VectorConstant kByteNumbers = {0x0706'0504'0302'0100, 0x0f0e'0d0c'0b0a'0908};

inline constexpr auto kVectorConstants = [] {
  constexpr uint64_t kTop = uint64_t{1} << 63;
  constexpr uint64_t kLowTop = uint64_t{1} << 31;
  return std::to_array<VectorConstant>({
      lane_weights(1),
      lane_weights(2),
      lane_weights(4),
      lane_weights(8),
      kByteNumbers,
      // The signs of all doubles, of the even ones, of the even singles, and of the lowest single.
      {kTop, kTop},
      {kTop, 0},
      {kLowTop, kLowTop},
      {kLowTop, 0},
  });
}();

}  // namespace transom::abi
