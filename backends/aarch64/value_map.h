// Which register holds each IR value.
//
// A pure value is selected when something first asks for its register, so that a user may absorb it instead:
// do its work as part of a machine instruction of its own.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "backends/aarch64/code_builder.h"
#include "ir/function.h"

namespace transom::aarch64 {

using ir::BlockId;
using ir::Condition;
using ir::FlagMask;
using ir::kNoBlock;
using ir::kNoValue;
using ir::Op;
using ir::Value;

class ValueMap {
 public:
  // Selects an instruction, and gives the register of its result.
  using Select = std::function<Reg(const ir::Instruction&)>;

  ValueMap(CodeBuilder& code, Select select) : code_(code), select_(std::move(select)) {}

  void begin(const ir::Function& source);
  [[nodiscard]] const ir::Function& source() const { return *source_; }
  [[nodiscard]] const ir::Instruction& operator[](Value value) const { return (*source_)[value]; }
  [[nodiscard]] std::optional<uint64_t> constant_of(Value value) const {
    return (*this)[value].op == Op::kConstant ? std::optional((*this)[value].imm) : std::nullopt;
  }

  // The register that holds a value. A constant 0 is kZeroReg, which some operands would read as sp.
  Reg use(Value value) { return is_selected(value) ? values_[value].reg : select_pure(value); }
  Reg use_not_zero_register(Value value) { return code_.not_zero_register(use(value)); }
  Reg copy_into(Reg destination, Value value);
  // Selects a value here, whether or not it is pure.
  Reg select_now(Value value);
  // Says that `reg` will hold a value that its user computes in passing.
  Reg define(Value value, Reg reg) {
    definitions_.push_back({value, std::exchange(values_[value].reg, reg)});
    return reg;
  }
  [[nodiscard]] uint32_t definition_count() const { return definitions_.size(); }
  // Undoes all but the first `count` definitions, such as those of a block that does not lead here.
  void keep_definitions(uint32_t count);

  [[nodiscard]] bool is_selected(Value value) const { return values_[value].reg != kNoReg; }
  // Whether a value is an `op` that has no register yet, so that its user does well to absorb it.
  [[nodiscard]] bool can_absorb(Value value, Op op) const {
    if ((*this)[value].op != op || is_selected(value)) return false;
    values_[value].absorbed = true;
    return true;
  }
  [[nodiscard]] bool is_absorbed(Value value) const { return values_[value].absorbed; }
  // Whether using a value keeps no register busy that would not be anyway.
  [[nodiscard]] bool is_available(Value value) const;

  using Bindings = std::array<Value, ir::kFlagsSlot>;
  Bindings bound = {};  // what each guest register holds, if that is known

 private:
  struct ValueState {
    Reg reg = kNoReg;
    bool absorbed = false;
  };
  struct Definition {
    Value value;
    Reg replaced;
  };

  Reg select_pure(Value value);

  CodeBuilder& code_;
  Select select_;
  const ir::Function* source_ = nullptr;
  mutable std::vector<ValueState> values_;
  std::vector<Definition> definitions_;
};

}  // namespace transom::aarch64
