// What every family of ops is selected with.
#pragma once

#include "backends/aarch64/code_builder.h"
#include "backends/aarch64/flag_tracker.h"
#include "backends/aarch64/value_map.h"

namespace transom::aarch64 {

// Each part knows only those before it.
struct Selection {
  // What is known at the end of a block, and so holds in each block that only it leads to.
  struct State {
    CodeBuilder::Constants constants;
    CodeBuilder::VectorConstants vector_constants;
    ValueMap::Bindings bound = {};
    uint32_t definitions = 0;
    FlagTracker::State flags;
    int32_t begun = 0;
  };

  Selection();
  Selection(const Selection&) = delete;
  Selection& operator=(const Selection&) = delete;

  [[nodiscard]] const ir::Instruction& operator[](Value value) const { return values[value]; }
  [[nodiscard]] State save() const;
  void restore(const State& state);
  // Readies the guest's flags for an IR instruction that can fault, and gives the bits of its state point.
  uint8_t state_point(const ir::Instruction& instruction);

  CodeBuilder code;
  ValueMap values;
  FlagTracker flags{code, values};
  int32_t begun = 0;  // the guest instruction, or fused run, that may have had an effect already
};

// Whether an op is selected where it stands, and not when its value is first asked for.
constexpr bool stays_in_place(Op op) { return !is_pure(op) || op == Op::kLoadContext; }

// Each selects an op of its family, and gives the register of the result, if there is one.
Reg select_integer(Selection& s, const ir::Instruction& instruction);
Reg select_memory(Selection& s, const ir::Instruction& instruction);
Reg select_vector(Selection& s, const ir::Instruction& instruction);
// Makes a vector constant in a new register, even if another has it. That takes one instruction.
Reg make_vector_constant(Selection& s, ir::Halves halves);

}  // namespace transom::aarch64
