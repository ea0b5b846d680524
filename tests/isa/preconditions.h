// What particular instructions need of their input to do something worth comparing.
#pragma once

#include "tests/isa/instruction.h"
#include "tests/isa/values.h"

namespace transom::isa {

// False for the few encodings that leave 64-bit mode, or on which Intel and AMD disagree.
bool is_comparable(const Instruction& instruction);

// For a far transfer: one that faults, or one in which the exits can run.
uint16_t random_code_selector(const Instruction& instruction, Random& random);
// Whether the functions below may choose this general register's value.
bool is_constrained(const Instruction& instruction, int gpr);
// How far on either side of a memory operand the instruction may access.
size_t reach_beyond(const Instruction& instruction, const Operand& operand);

// Before memory operands are aimed at the arena...
void prepare_registers(const Instruction& instruction, Random& random, State& state);
// ...and after.
void prepare_operands(const Instruction& instruction, Random& random, const Hazards& hazards, State& state);

}  // namespace transom::isa
