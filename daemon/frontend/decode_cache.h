// A cache in front of Zydis, which otherwise takes a large share of all translation time.
//
// The key is the mode, and an instruction's bytes up to its first displacement or immediate. These decide all
// else about it, its length included, so no key begins with another. The value is a template: the decoded
// instruction, and where to read those numbers. A large program has a few thousand.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "daemon/frontend/instruction.h"

namespace transom::frontend {

struct DecodeTemplate {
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
  uint8_t key_size = 0;  // in bytes

  // `bytes` begin with its key.
  void decode(std::span<const uint8_t> bytes, uint64_t address, Instruction& instruction) const;
};

// These read a word from anywhere in an instruction, so they need this many bytes.
inline constexpr size_t kTemplateReach = 24;

// Both are safe to call from many threads. The table has 65,536 slots, which take 9 MiB if all are used.
// Nothing is evicted, so readers need no lock; an instruction that finds no slot goes to Zydis each time.
void cache_template(std::span<const uint8_t> bytes, const DecodeTemplate& entry);
const DecodeTemplate* find_template(std::span<const uint8_t> bytes, abi::Mode mode);

}  // namespace transom::frontend
