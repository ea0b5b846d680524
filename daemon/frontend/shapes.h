// Remembers how instructions decode, since Zydis takes as long as a third of the whole translator.
//
// The SHAPE of an instruction is its bytes up to the first displacement or immediate. These decide all else
// about it, its length included, so no shape begins with another. A large program has a few thousand.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "daemon/frontend/instruction.h"
#include "daemon/frontend/register_fields.h"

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
  // If other registers would give the same instruction: where ModRM is, or else 0, and each field's operand.
  uint8_t modrm_offset = 0;
  std::array<int8_t, kRegisterFields> operand_of = {-1, -1, -1};

  // `bytes` begin with this shape.
  void decode(std::span<const uint8_t> bytes, uint64_t address, Instruction& instruction) const;
};

// These read a word from anywhere in an instruction, so they need this many bytes.
inline constexpr size_t kShapeReach = 24;

// Both are safe to call from many threads. The memory is bounded: once it is full, nothing more is kept.
void remember_shape(std::span<const uint8_t> bytes, const Shape& shape);
const Shape* find_shape(std::span<const uint8_t> bytes);

}  // namespace transom::frontend
