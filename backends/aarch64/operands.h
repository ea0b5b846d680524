// The second operand of an arithmetic or logical instruction, which absorbs a constant, a shift, an extension
// or a complement.
#pragma once

#include <optional>

#include "backends/aarch64/value_map.h"

namespace transom::aarch64 {

struct ShiftForms {
  Modifier modifier;  // as part of an operand
  Opcode by_register;
};
ShiftForms forms_of_shift(Op shift);

// Nothing unless the count is a constant.
std::optional<uint8_t> shift_count(const ValueMap& values, const ir::Instruction& shift);
bool is_absorbable_shift(const ValueMap& values, Value value, unsigned size, bool allow_rotation);
std::optional<Modifier> absorbable_extension(const ValueMap& values, Value value, unsigned size);

// These two leave d to the caller, and do not emit the instruction that they give.
Inst arithmetic(CodeBuilder& code, ValueMap& values, Opcode opcode, unsigned size, Reg first, Value second);
Inst logical(CodeBuilder& code, ValueMap& values, Opcode opcode, const ir::Instruction& instruction);

}  // namespace transom::aarch64
