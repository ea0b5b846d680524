// Instruction selection: IR in, machine code over virtual registers out.
//
// It walks each head and the blocks that inherit from it. An instruction with effects is selected in its place. A
// pure one is selected when something first asks for its register, so that a user may absorb it instead. Machine
// instructions whose results go unused are dropped later, at no cost to the code.
//
// Flags values have no register. The selector tracks which one NZCV holds, and computes another when it is
// needed. So anything that overwrites NZCV must call clobber_nzcv() first.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backends/aarch64/machine.h"
#include "ir/function.h"

namespace transom::aarch64 {

class Selector {
 public:
  void run(const ir::Function& source, const Target& target, Function& out);

  // For the files that select a family of ops.
  [[nodiscard]] const ir::Instruction& operator[](ir::Value value) const { return (*source_)[value]; }
  [[nodiscard]] const Target& target() const { return target_; }
  // The register that holds a value. A constant 0 is kZeroReg, which some operands would read as sp.
  Reg use(ir::Value value);
  Reg use_not_zero_register(ir::Value value);
  Reg constant(uint64_t number);
  [[nodiscard]] std::optional<uint64_t> constant_of(ir::Value value) const;
  // Whether a value is an `op` that nothing else needs, so that its user does well to absorb it.
  [[nodiscard]] bool can_absorb(ir::Value value, ir::Op op) const;
  Reg new_gpr() { return Reg((out_->register_limit += 2) - 2); }
  Reg new_vector() { return Reg(new_gpr() + 1); }
  // Appends an instruction, and gives its d.
  Reg emit(Inst inst);
  void clobber_nzcv();

 private:
#include "backends/aarch64/selector_private.inc"
};

// Selects an op of ir/vector_ops.def, and gives the register of its result, if it has one.
Reg select_vector(Selector& selector, const ir::Instruction& instruction);

}  // namespace transom::aarch64
