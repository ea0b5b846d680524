// Floating-point arithmetic with x86's results.
//
// Unless MXCSR is emulated, the host's result is right if it is no NaN. If it is one, a cold path selects
// x86's.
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
      case FloatOperation::kMultiply:
        as_.fmul(floats(i_.d), floats(scaled(kWork, original.n)), floats(original.m));
        break;
      case FloatOperation::kDivide: as_.fdiv(floats(i_.d), floats(original.n), floats(original.m)); break;
      case FloatOperation::kSquareRoot: as_.fsqrt(floats(i_.d), floats(original.n)); break;
      default:
        operation_.is_scalar ? multiply_add_scalar(is_scaled() ? i_ : original)
                             : multiply_add_lanes(original.a);
    }
    unscale(i_.size);
    if (!is_checked()) return;
    has(i_.opcode, kSetsNzcv) ? check_in_flags() : check_in_registers();
  }

 private:
  [[nodiscard]] vx::VRegister floats(Reg reg, unsigned size) const {
    return operation_.is_scalar ? scalar(reg, size) : lanes(reg, size);
  }
  [[nodiscard]] vx::VRegister floats(Reg reg) const { return floats(reg, i_.size); }
  [[nodiscard]] bool is_scaled() const { return i_.amount != 0; }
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

  // The host flushes a result that is tiny before it is rounded, and x86 one that is so afterwards. So the
  // result is rounded at twice its size, and only halving it, which is exact, can tell the two apart.
  Reg scaled(Reg result, Reg source) {
    if (!is_scaled()) return source;
    as_.fadd(floats(result), floats(source), floats(source));
    return result;
  }

  void unscale(unsigned size) {
    if (!is_scaled()) return;
    size == 4 ? as_.fmov(floats(kWork, size), 0.5F) : as_.fmov(floats(kWork, size), 0.5);
    as_.fmul(floats(i_.d, size), floats(i_.d, size), floats(kWork, size));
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

  void multiply_add_scalar(const Inst& operands) {
    constexpr std::array kForms = {&Assembler::fmadd, &Assembler::fmsub, &Assembler::fnmsub,
                                   &Assembler::fnmadd};
    const Reg addend = scaled(i_.d, operands.a);
    (as_.*kForms[2 * negates_all() + operation_.negate_product])(
        floats(i_.d), floats(scaled(kWork, operands.n)), floats(operands.m), floats(addend));
  }

  void multiply_add_lanes(Reg addend) {
    addend = scaled(i_.d, addend);
    if (negates_all()) {
      as_.fneg(floats(i_.d), floats(addend));
    } else if (alternates()) {
      negate_alternately(i_.d, addend);
    } else if (i_.d != addend) {
      as_.mov(bytes(i_.d), bytes(addend));
    }
    const Reg factor = scaled(kWork, i_.n);
    if (operation_.negate_product) return as_.fmls(floats(i_.d), floats(factor), floats(i_.m));
    as_.fmla(floats(i_.d), floats(factor), floats(i_.m));
  }

  // The host narrows NaNs as x86 does.
  void narrow() {
    const Reg source = scaled(kWork, i_.n);
    if (operation_.is_scalar) {
      as_.fcvt(scalar(i_.d, i_.size / 2), floats(source));
    } else {
      with_rounding([&] { as_.fcvtn(lanes(i_.d, i_.size / 2, true), floats(source)); });
    }
    unscale(i_.size / 2);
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
    repair_if({.opcode = Opcode::kBCond, .cond = Cond::kVs});
  }

  void check_in_registers() {
    const vx::VRegister result = summary();
    as_.fcmeq(scalar(kWork, i_.size), result, result);
    as_.fmov(vx::w16, scalar(kWork, 4));
    repair_if({.opcode = Opcode::kCbz, .size = 4, .n = gpr(abi::kScratch0)});
  }

  void repair_if(const Inst& branch) {
    as_.cold_path(branch, [copy = *this] { copy.repair_nans(); });
  }

  // x86's result is the first operand that is a NaN, made quiet. If none is, it is the host's with the sign
  // set.
  void repair_nans() const {
    as_.fcmeq(floats(kWork), floats(i_.d), floats(i_.d));
    as_.not_(bytes(kWork), bytes(kWork));
    as_.shl(lanes(kWork, i_.size), lanes(kWork, i_.size), (8 * i_.size) - 1);
    as_.orr(bytes(i_.d), bytes(i_.d), bytes(kWork));
    for (const Reg operand : {i_.a, i_.m, i_.n}) {
      if (operand == kNoReg) continue;
      as_.fcmeq(floats(kWork), floats(operand), floats(operand));
      as_.bif(bytes(i_.d), bytes(operand), bytes(kWork));
    }
    // This also clears the rest of a scalar.
    as_.fmax(floats(i_.d), floats(i_.d), floats(i_.d));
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
