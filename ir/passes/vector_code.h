// The fixture of the tests of passes on vector code.
#pragma once

#include <vector>

#include "ir/builder.h"
#include "ir/passes/passes.h"
#include "ir/vector.h"
#include "ir/verifier.h"

namespace transom::ir {

// Each member that stores emits one guest instruction.
struct VectorCode {
  VectorCode() {
    b.begin_block(b.new_block());
    function.blocks[0].entry = Entry::kOuter;
  }

  // slot = op(slot, the bytes at rax + offset)
  void update(Slot slot, Op op, int64_t offset, unsigned lane_size = 4) {
    b.begin_guest_instruction(guest++);
    const Value loaded = b.emit(Op::kLoadVector, kVectorBytes, {b.offset(b.load_context(gpr_slot(0)), offset)});
    b.store_context(slot, b.emit(op, lane_size, {b.load_context(slot), loaded}));
  }

  Value xmm(unsigned number) { return b.load_context(vector_slot(number)); }
  void set(unsigned number, Value value) {
    b.store_context(vector_slot(number), value);
    b.begin_guest_instruction(guest++);
  }

  void store_to_memory() {
    b.begin_guest_instruction(guest++);
    b.store(8, b.load_context(gpr_slot(1)), b.constant(0));
  }

  void advance_pointer() {
    b.begin_guest_instruction(guest++);
    b.store_context(gpr_slot(0), b.offset(b.load_context(gpr_slot(0)), 64));
  }

  void optimise() {
    b.begin_guest_instruction(guest);
    b.end_block(Op::kExit, b.constant(0x1000), 0);
    function.update_predecessors();
    for (const Pass& pass : kPasses) {
      pass.run(function);
      verify(function);
    }
  }

  // The first block after any test of MXCSR.
  [[nodiscard]] BlockId body() const {
    return all(Op::kMxcsrIsEmulated, 0).empty() ? 0 : function.blocks[0].successors[1];
  }
  [[nodiscard]] std::vector<Instruction> all(Op op) const { return all(op, body()); }
  [[nodiscard]] std::vector<Instruction> all(Op op, BlockId id) const {
    std::vector<Instruction> found;
    for (uint32_t i = function.blocks[id].begin; i < function.blocks[id].end; ++i) {
      if (function.instructions[i].op == op) found.push_back(function.instructions[i]);
    }
    return found;
  }

  Function function;
  Builder b{function};
  uint64_t guest = 0;
};

}  // namespace transom::ir
