// Instruction selection: IR in, machine code over virtual registers out.
//
// It walks each head and the blocks that inherit from it. An instruction with effects is selected in its place.
// A pure one is selected when something first asks for its register, so that a user may absorb it instead.
// Machine instructions whose results go unused are dropped later, at no cost to the code.
//
// Flags values have no register: see flag_tracker.h. Anything that overwrites NZCV must call clobber_nzcv()
// first.
#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "backends/aarch64/flag_tracker.h"
#include "backends/aarch64/machine.h"
#include "ir/function.h"

namespace transom::aarch64 {

using ir::BlockId;
using ir::Condition;
using ir::FlagMask;
using ir::kNoBlock;
using ir::kNoValue;
using ir::Op;
using ir::Value;

class Selector {
 public:
  void run(const ir::Function& source, const Target& target, Function& out);

  // For the files that select a family of ops.
  [[nodiscard]] const ir::Function& source() const { return *source_; }
  [[nodiscard]] const ir::Instruction& operator[](ir::Value value) const { return (*source_)[value]; }
  [[nodiscard]] const Target& target() const { return target_; }
  FlagTracker& flags() { return flags_; }

  // The register that holds a value. A constant 0 is kZeroReg, which some operands would read as sp.
  Reg use(ir::Value value) { return values_[value].reg != kNoReg ? values_[value].reg : select_pure(value); }
  Reg use_not_zero_register(ir::Value value) { return not_zero_register(use(value)); }
  Reg not_zero_register(Reg reg);
  Reg constant(uint64_t number);
  // The page of a position-independent guest address.
  Reg page_of(uint64_t address);
  // A base moved by an arithmetic immediate or its negation, for neighbouring accesses to share.
  Reg moved_base(Reg base, int64_t distance);
  // Gives an instruction its d, unless a recent one computed the same. It has an imm, or m is n with an amount.
  Reg cached(Inst inst);
  Reg copy_into(Reg destination, ir::Value value);
  // Says that `reg` will hold a value that its user computes in passing.
  Reg define(ir::Value value, Reg reg) {
    definitions_.push_back({value, std::exchange(values_[value].reg, reg)});
    return reg;
  }

  [[nodiscard]] std::optional<uint64_t> constant_of(ir::Value value) const {
    return (*this)[value].op == ir::Op::kConstant ? std::optional((*this)[value].imm) : std::nullopt;
  }
  [[nodiscard]] bool is_selected(ir::Value value) const { return values_[value].reg != kNoReg; }
  // Whether a value is an `op` that has no register yet, so that its user does well to absorb it.
  [[nodiscard]] bool can_absorb(ir::Value value, ir::Op op) const {
    if ((*this)[value].op != op || is_selected(value)) return false;
    values_[value].absorbed = true;
    return true;
  }
  // Whether using a value keeps no register busy that would not be anyway.
  [[nodiscard]] bool is_at_hand(ir::Value value) const;

  Reg new_gpr() { return Reg((out_->register_limit += 2) - 2); }
  Reg new_vector() { return Reg(new_gpr() + 1); }
  // Appends an instruction, and gives its d.
  [[gnu::always_inline]] Reg emit(Inst inst) {
    inst.guest = guest_;
    out_->instructions.push_back(inst);
    return inst.d;
  }
  // Readies the guest's flags for an IR instruction that can fault, and gives the bits of its state point.
  uint8_t state_point(const ir::Instruction& instruction);
  void clobber_nzcv() { flags_.clobber(); }

  // In select_integer.cc. These two leave d to the caller.
  Inst arithmetic(Opcode opcode, unsigned size, Reg first, ir::Value second);
  Inst logical(Opcode opcode, const ir::Instruction& instruction);
  // Completes an addition or subtraction with a number as its second operand.
  void set_immediate(Inst& inst, uint64_t number);
  Reg add_immediate(Reg base, int64_t number, unsigned size = 8);
  Reg set_if(Cond cond, Reg into = kNoReg);
  // Sets NZCV so that the result tells whether a value is true.
  Cond condition(ir::Value truth);

 private:
  struct ValueState {
    Reg reg = kNoReg;
    bool absorbed = false;
  };
  struct Definition {
    ir::Value value;
    Reg replaced;
  };
  struct Placement {
    uint32_t position = ~uint32_t{0};     // in the layout
    ir::BlockId follower = ir::kNoBlock;  // the edge to lay out directly after the block
    bool is_loop_head = false;
  };
  struct CachedConstant {
    uint64_t key = 0;
    Opcode opcode = Opcode::kNop;
    Reg base = kNoReg;
    Reg reg = kNoReg;
  };
  // What a block hands down to those that inherit from it.
  struct Inheritance {
    std::array<ir::Value, ir::kFlagsSlot> bound = {};
    std::array<CachedConstant, 4> constants = {};
    FlagTracker::State flags;
    uint32_t definitions = 0;
    ir::BlockId block = ir::kNoBlock;
    int32_t begun = 0;  // the guest instruction, or fused run, that may have had an effect already
    bool pair_saved = false;
  };

  void select_block(ir::BlockId id, Inheritance& inherited);
  void begin_head(ir::BlockId id);
  void begin_block(ir::BlockId id, ir::BlockId parent);
  void end_block(ir::BlockId id) { out_->blocks[id].end = out_->instructions.size(); }
  void inherit(const Inheritance& inherited);
  void bequeath(ir::BlockId id);
  void select_in_place(ir::Value value);
  Reg select_pure(ir::Value value);
  Reg select_now(ir::Value value);
  void store_context(const ir::Instruction& store);
  void defer(ir::Value value);
  void select_dependants(ir::Value overwritten);
  void look_ahead_for_flags(uint32_t from);
  void finish_layout();

  // In select_control.cc.
  void select_terminator(ir::BlockId id, const ir::Instruction& terminator);
  void select_exit(const ir::Instruction& terminator, ir::BlockId resume);
  [[nodiscard]] bool defers_flags(const ir::Instruction& terminator) const {
    return terminator.op == Op::kDispatch && defers_flags_ && state_->pair_saved;
  }
  void select_switch(ir::BlockId id, const ir::Instruction& dispatch);
  void select_branch(ir::BlockId id, const ir::Instruction& branch);
  void select_trap_if(const ir::Instruction& instruction);
  Inst branch_if(ir::Value truth);
  [[nodiscard]] ir::Value value_to_test(const ir::Instruction& test) const;
  [[nodiscard]] ir::FlagMask flags_before_branch(ir::BlockId id) const;
  [[nodiscard]] bool is_ready_for(ir::BlockId successor) const;
  void jump(ir::BlockId successor);
  ir::BlockId new_block();

  const ir::Function* source_ = nullptr;
  Function* out_ = nullptr;
  Target target_;
  FlagTracker flags_{*this};
  bool defers_flags_ = false;  // see switches.h
  int32_t guest_ = 0;
  ir::BlockId block_ = ir::kNoBlock;
  Inheritance* state_ = nullptr;
  mutable std::vector<ValueState> values_;
  std::vector<Definition> definitions_;  // to forget those of a sibling
  std::vector<ir::Value> deferred_;      // results that the guest computed but nothing has asked for yet
  ir::Scratch<bool> saves_pair_;
  std::vector<Placement> placements_;
  std::vector<Inst> traps_;  // each to become the block that its `a` numbers
};

// Each selects an op of its family, and gives the register of the result, if there is one.
Reg select_integer(Selector& selector, const ir::Instruction& instruction);
Reg select_memory(Selector& selector, const ir::Instruction& instruction);
Reg select_vector(Selector& selector, const ir::Instruction& instruction);
// The branch that is taken if a FloatIsExact is true.
Inst branch_if_exact(Selector& selector, ir::Value truth);

}  // namespace transom::aarch64
