// Remembers how instructions decode, since Zydis takes as long as a third of the whole translator.
//
// The SHAPE of an instruction is its bytes up to the first displacement or immediate. These decide all else
// about it, its length included, so no shape begins with another. A large program has a few thousand.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "daemon/frontend/instruction.h"

namespace transom::frontend {

struct Shape {
  // Where an operand's value lies in the instruction.
  struct Field {
    uint8_t operand = 0;
    uint8_t offset = 0;
    uint8_t bits = 0;  // 0 if there is no field
    bool is_signed = false;
    bool is_relative = false;  // to the next instruction
  };

  Instruction example;
  std::array<Field, 2> fields = {};
  uint8_t size = 0;  // in bytes
};

// Both are safe to call from many threads. The memory is bounded: once it is full, nothing more is kept.
void remember_shape(std::span<const uint8_t> bytes, const Shape& shape);
// False if the shape is unknown, or the bytes are about to run out.
bool decode_by_shape(std::span<const uint8_t> bytes, uint64_t address, Instruction& instruction);

}  // namespace transom::frontend
