// Floating-point arithmetic with x86's results.
//
// Unless MXCSR is emulated, the host's result is right if it is no NaN. If it is one, a helper computes it
// again from the operands.
#include "backends/aarch64/vector/macros.h"

#include <algorithm>

#include "backends/aarch64/emit_forms.h"
#include "ir/vector.h"
#include "loader/abi/float_operation.h"
#include "loader/abi/helpers.h"
#include "loader/abi/mxcsr.h"

namespace transom::aarch64 {
namespace {

using abi::FloatOperation;
using abi::ThreadState;
using ir::kVectorBytes;

constexpr Reg kWork = vector(abi::kVectorScratch0);
constexpr Reg kKept = vector(abi::kVectorScratch1);

vx::VRegister bytes(Reg reg) { return lanes(reg, 1); }
vx::VRegister whole(Reg reg) { return scalar(reg, kVectorBytes); }

class Arithmetic {
 public:
  Arithmetic(Assembler& as, const Inst& inst)
      : as_(as), i_(inst), operation_(FloatOperation::from_parameter(inst.imm)) {}

  void emit() {
    if (operation_.kind == FloatOperation::kNarrow) return narrow();
    const Inst original = i_;
    keep_operands();
    switch (operation_.kind) {
      case FloatOperation::kAdd: add(original); break;
      case FloatOperation::kMultiply: as_.fmul(floats(i_.d), floats(original.n), floats(original.m)); break;
      case FloatOperation::kDivide: as_.fdiv(floats(i_.d), floats(original.n), floats(original.m)); break;
      case FloatOperation::kSquareRoot: as_.fsqrt(floats(i_.d), floats(original.n)); break;
      default: operation_.is_scalar ? multiply_add_scalar(original) : multiply_add_lanes(original.a); break;
    }
    if (!is_checked()) return;
    has(i_.opcode, kSetsNzcv) ? check_in_flags() : check_in_registers();
  }

 private:
  [[nodiscard]] vx::VRegister floats(Reg reg) const {
    return operation_.is_scalar ? scalar(reg, i_.size) : lanes(reg, i_.size);
  }
  [[nodiscard]] bool is_checked() const { return i_.opcode != Opcode::kVArithmeticUnchecked; }
  [[nodiscard]] bool negates_all() const { return operation_.negate_even && operation_.negate_odd; }
  [[nodiscard]] bool alternates() const { return operation_.negate_even != operation_.negate_odd; }

  // An operand that the result will replace gets a copy.
  void keep_operands() {
    const bool writes_early = operation_.kind == FloatOperation::kMultiplyAdd && !operation_.is_scalar;
    if ((!is_checked() && !writes_early) || (i_.d != i_.n && i_.d != i_.m && i_.d != i_.a)) return;
    as_.mov(bytes(kKept), bytes(i_.d));
    for (Reg* operand : {&i_.n, &i_.m, &i_.a}) {
      if (*operand == i_.d) *operand = kKept;
    }
  }

  void negate_alternately(Reg result, Reg source) {
    const uint64_t sign = ir::sign_bit(i_.size);
    const abi::VectorConstant even_signs = {sign, i_.size == 4 ? sign : 0};
    const auto index = std::ranges::find(abi::kVectorConstants, even_signs) - abi::kVectorConstants.begin();
    as_.ldr(whole(kWork), vector_constant(index));
    if (operation_.negate_odd) as_.fneg(floats(kWork), floats(kWork));
    as_.eor(bytes(result), bytes(source), bytes(kWork));
  }

  void add(const Inst& original) {
    if (negates_all()) return as_.fsub(floats(i_.d), floats(original.n), floats(original.m));
    if (alternates()) negate_alternately(kWork, original.m);
    as_.fadd(floats(i_.d), floats(original.n), floats(alternates() ? kWork : original.m));
  }

  void multiply_add_scalar(const Inst& original) {
    constexpr std::array kForms = {&Assembler::fmadd, &Assembler::fmsub, &Assembler::fnmsub,
                                   &Assembler::fnmadd};
    (as_.*kForms[2 * negates_all() + operation_.negate_product])(floats(i_.d), floats(original.n),
                                                                 floats(original.m), floats(original.a));
  }

  void multiply_add_lanes(Reg addend) {
    if (negates_all()) {
      as_.fneg(floats(i_.d), floats(addend));
    } else if (alternates()) {
      negate_alternately(i_.d, addend);
    } else if (i_.d != addend) {
      as_.mov(bytes(i_.d), bytes(addend));
    }
    if (operation_.negate_product) return as_.fmls(floats(i_.d), floats(i_.n), floats(i_.m));
    as_.fmla(floats(i_.d), floats(i_.n), floats(i_.m));
  }

  // The host narrows NaNs as x86 does.
  void narrow() {
    if (operation_.is_scalar) {
      as_.fcvt(scalar(i_.d, i_.size / 2), floats(i_.n));
    } else {
      with_rounding([&] { as_.fcvtn(lanes(i_.d, i_.size / 2, true), floats(i_.n)); });
    }
  }

  // Writing FPCR is slow, and seldom needed.
  void with_rounding(const std::function<void()>& write) {
    if (operation_.rounding == FloatOperation::kCurrentRounding) return write();
    const auto toggle = [&] {
      as_.cold_path({.opcode = Opcode::kCbnz, .size = 4, .n = gpr(abi::kScratch0)}, [&as = as_] {
        as.rbit(vx::w17, vx::w16);
        as.mrs(vx::x16, vx::FPCR);
        as.eor(vx::x16, vx::x16, vx::Operand(vx::x17, vx::LSR, 30 - abi::kFpcrRoundingShift));
        as.msr(vx::FPCR, vx::x16);
        as.rbit(vx::w16, vx::w17);
      });
    };
    as_.ldr(vx::w16, in_thread_state(offsetof(ThreadState, mxcsr)));
    as_.ubfx(vx::w16, vx::w16, abi::kMxcsrRoundingShift, 2);
    if (operation_.rounding != 0) as_.eor(vx::w16, vx::w16, unsigned{operation_.rounding});
    toggle();
    write();
    toggle();
  }

  // A scalar that is a NaN if any lane of the result is.
  vx::VRegister summary() {
    if (operation_.is_scalar) return floats(i_.d);
    const vx::VRegister greatest = scalar(kWork, i_.size);
    i_.size == 4 ? as_.fmaxv(greatest, floats(i_.d)) : as_.fmaxp(greatest, floats(i_.d));
    return greatest;
  }

  void check_in_flags() {
    const vx::VRegister result = summary();
    as_.fcmp(result, result);
    recompute_if({.opcode = Opcode::kBCond, .cond = Cond::kVs});
  }

  void check_in_registers() {
    const vx::VRegister result = summary();
    as_.fcmeq(scalar(kWork, i_.size), result, result);
    as_.fmov(vx::w16, scalar(kWork, 4));
    recompute_if({.opcode = Opcode::kCbz, .size = 4, .n = gpr(abi::kScratch0)});
  }

  void recompute_if(const Inst& branch) {
    as_.cold_path(branch, [&as = as_, inst = i_] { emit_in_software(as, inst); });
  }

  Assembler& as_;
  Inst i_;
  FloatOperation operation_;
};

}  // namespace

vx::MemOperand vector_constant(unsigned index) {
  require(index < abi::kVectorConstants.size(), "no such vector constant");
  return in_thread_state(offsetof(ThreadState, vector_constants) + size_t{kVectorBytes} * index);
}

void emit_arithmetic(Assembler& as, const Inst& inst) { Arithmetic(as, inst).emit(); }

void emit_in_software(Assembler& as, const Inst& inst) {
  constexpr size_t kOperands = offsetof(ThreadState, operands);
  as.stp(whole(inst.n), whole(inst.m == kNoReg ? inst.n : inst.m), in_thread_state(kOperands));
  if (inst.a != kNoReg) as.str(whole(inst.a), in_thread_state(kOperands + 2 * kVectorBytes));
  emit_call_stub(as, {.opcode = Opcode::kCallHelper,
                      .imm = static_cast<int64_t>(abi::Helper::kFloatArithmetic) | inst.imm << 16});
  as.ldr(whole(inst.d), in_thread_state(kOperands));
}

}  // namespace transom::aarch64
