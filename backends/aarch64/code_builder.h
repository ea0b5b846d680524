// Appends machine instructions over virtual registers, and shares recent constants. It knows no IR value.
#pragma once

#include <array>
#include <map>

#include "backends/aarch64/machine.h"

namespace transom::aarch64 {

class CodeBuilder {
 public:
  struct CachedConstant {
    uint64_t key = 0;
    Opcode opcode = Opcode::kNop;
    Reg base = kNoReg;
    Reg reg = kNoReg;
  };
  using Constants = std::array<CachedConstant, 4>;  // the newest first
  struct CachedVector {
    ir::Halves halves = {};
    Reg reg = kNoReg;
  };
  using VectorConstants = std::array<CachedVector, 6>;  // likewise

  // Empties `out`, and appends to it from now on.
  void begin(Function& out, const Target& target);
  [[nodiscard]] const Target& target() const { return target_; }

  Reg new_gpr() { return out_->new_register(false); }
  Reg new_vector() { return out_->new_register(true); }
  // Every register so far is below this.
  [[nodiscard]] uint32_t register_limit() const { return out_->register_limit; }
  // Appends an instruction, and gives its d.
  [[gnu::always_inline]] Reg emit(Inst inst) {
    inst.guest = guest;
    out_->instructions.push_back(inst);
    return inst.d;
  }
  Inst& last() { return out_->instructions.back(); }

  // 0 is kZeroReg, which some operands would read as sp.
  Reg constant(uint64_t number);
  Reg not_zero_register(Reg reg);
  // The page of a position-independent guest address.
  Reg page_of(uint64_t address);
  // A base moved by an arithmetic immediate or its negation, for neighbouring accesses to share.
  Reg moved_base(Reg base, int64_t distance);
  // Gives an instruction its d, unless a recent one computed the same. It has an imm, or m is n with an amount.
  Reg cached(Inst inst);
  // Completes an addition or subtraction with a number as its second operand.
  void set_immediate(Inst& inst, uint64_t number);
  Reg add_immediate(Reg base, int64_t number, unsigned size = 8);
  // The place of a vector among the function's literals.
  size_t literal(ir::Halves halves);
  Reg set_if(Cond cond, Reg into = kNoReg);

  int32_t guest = 0;  // the guest instruction that new instructions are part of
  Constants constants;
  VectorConstants vector_constants;

 private:
  Function* out_ = nullptr;
  Target target_;
  std::map<ir::Halves, size_t> literals_;
};

}  // namespace transom::aarch64
