// The x87 unit, whose registers are also MMX's.
#pragma once

#include <cstdint>

namespace transom::abi {

struct alignas(16) X87Register {
  uint64_t significand;  // also the MMX register
  uint16_t sign_and_exponent;
};

struct X87State {
  X87Register registers[8] = {};  // by physical number
  uint16_t control = 0x37f;
  uint16_t status = 0;  // with TOP
  uint8_t in_use = 0;   // the abridged tag word: a bit for each physical register
};

}  // namespace transom::abi
