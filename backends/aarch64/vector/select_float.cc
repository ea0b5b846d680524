// Selection of the floating-point ops.
#include <bit>

#include "backends/aarch64/vector/select.h"
#include "loader/abi/float_operation.h"
#include "loader/abi/helpers.h"

namespace transom::aarch64 {
namespace {

using abi::FloatOperation;
using enum Opcode;

constexpr int64_t kCarefulRuns = offsetof(abi::ThreadState, careful_runs);

bool needs_nzcv(const ir::Instruction& instruction) {
  return (instruction.live_flags & ~(ir::kParity | ir::kAdjust)) != 0;
}

// Leaves V clear if a FloatIsExact is true.
void compare_all(Selection& s, const ir::Instruction& check) {
  const auto [a, b, earlier] = check.args;
  const Reg first = s.values.use(a);
  const Reg second = s.values.use(b);
  earlier == ir::kNoValue ? s.flags.clobber() : compare_all(s, s[earlier]);
  s.code.emit(
      {.opcode = earlier == ir::kNoValue ? kFcmp : kVFccmp, .size = check.size, .n = first, .m = second});
}

FloatOperation::Kind kind_of(Op op) {
  switch (op) {
    case Op::kFloatAdd: return FloatOperation::kAdd;
    case Op::kFloatMul: return FloatOperation::kMultiply;
    case Op::kFloatDiv: return FloatOperation::kDivide;
    case Op::kFloatMulAdd: return FloatOperation::kMultiplyAdd;
    case Op::kFloatSqrt: return FloatOperation::kSquareRoot;
    case Op::kFloatRank: return FloatOperation::kRank;
    case Op::kFloatMin: return FloatOperation::kMinimum;
    case Op::kFloatMax: return FloatOperation::kMaximum;
    case Op::kFloatRound: return FloatOperation::kRound;
    case Op::kFloatWiden: return FloatOperation::kWiden;
    case Op::kFloatNarrow: return FloatOperation::kNarrow;
    case Op::kFloatFromInteger:
    case Op::kFloatFromLanes: return FloatOperation::kFromInteger;
    default: return FloatOperation::kToInteger;
  }
}

Opcode rounding_opcode(ir::Rounding rounding) {
  switch (rounding) {
    case ir::Rounding::kNearest: return kVFrintn;
    case ir::Rounding::kDown: return kVFrintm;
    case ir::Rounding::kUp: return kVFrintp;
    case ir::Rounding::kTowardsZero: return kVFrintz;
    case ir::Rounding::kCurrent: return kVFrinti;
    default: return kVFrintx;
  }
}

class FloatSelector {
 public:
  FloatSelector(Selection& s, const ir::Instruction& instruction)
      : s_(s),
        i_(instruction),
        options_(instruction.aux),
        scalar_(has(ir::kScalar) || instruction.op == Op::kFloatToInteger ||
                instruction.op == Op::kFloatFromInteger || instruction.op == Op::kFloatIsExact) {
    for (unsigned i = 0; i < args_.size() && i_.args[i] != ir::kNoValue; ++i)
      args_[i] = s.values.use(i_.args[i]);
  }

  Reg select() {
    const auto [a, b, c] = args_;
    if (ir::is_computed_in_software(s_.values.source(), i_)) return in_software();
    switch (i_.op) {
      case Op::kFloatAdd:
        if (has(ir::kNegateEven) != has(ir::kNegateOdd)) negate_numbers_of(args_[1]);
        return arithmetic();
      case Op::kFloatMul:
      case Op::kFloatDiv:
      case Op::kFloatSqrt:
      case Op::kFloatNarrow: return arithmetic();
      case Op::kFloatMulAdd:
        if (has(ir::kNegateLast) && !scalar_) negate_numbers_of(args_[2]);
        return multiply_add();
      case Op::kFloatMin:
      case Op::kFloatMax: return extremum();
      case Op::kFloatEqual: return define(kVFcmeq, a, b);
      case Op::kFloatGreater: return define(kVFcmgt, a, b);
      case Op::kFloatNotLess: return define(kVFcmge, a, b);
      case Op::kFloatRound: return define(rounding_opcode(ir::Rounding(i_.imm)), a);
      case Op::kFloatWiden: return define(scalar_ ? kVFcvt : has(ir::kUpper) ? kVFcvtl2 : kVFcvtl, a);
      case Op::kFloatFromLanes: return define(kVScvtf, a);
      case Op::kFloatFromInteger:
        return define_vector(s_, {.opcode = kVScvtfGeneral, .size = i_.size, .amount = integer_size(), .n = a});
      case Op::kFloatToInteger: {
        const Reg source = ready_to_truncate(integer_size());
        return s_.code.emit({.opcode = kVFcvtzsGeneral,
                             .size = i_.size,
                             .amount = integer_size(),
                             .d = s_.code.new_gpr(),
                             .n = source});
      }
      case Op::kFloatToLanes: {
        const Reg integers = define(kVFcvtzs, ready_to_truncate(4));
        return i_.size == 8 ? define(kVSqxtn, integers) : integers;
      }
      case Op::kFloatAnyNan:
        return b != kNoReg ? define(kVFmax, a, b) : define(i_.size == 4 ? kVFmaxv : kVFmaxHalves, a);
      case Op::kFloatIsExact: return is_exact();
      case Op::kFloatEvents: {
        const std::array both = {state_byte(i_.aux == 0 ? offsetof(abi::ThreadState, fpsr_triggers)
                                                        : offsetof(abi::ThreadState, careful_fpsr_triggers)),
                                 status()};
        return s_.code.emit({.opcode = kAnd, .d = s_.code.new_gpr(), .n = both[0], .m = both[1]});
      }
      case Op::kLoadCarefulRuns:
        return s_.code.emit(
            {.opcode = kLdr, .size = 4, .d = s_.code.new_gpr(), .n = kStateReg, .imm = kCarefulRuns});
      case Op::kStoreCarefulRuns:
        return s_.code.emit({.opcode = kStr, .size = 4, .n = kStateReg, .a = a, .imm = kCarefulRuns});
      case Op::kMxcsrIsEmulated: return state_byte(offsetof(abi::ThreadState, mxcsr_is_emulated));
      case Op::kFloatConclude:
        s_.code.emit({.opcode = kCallHelper, .imm = static_cast<int64_t>(abi::Helper::kConcludeFloats)});
        return state_byte(offsetof(abi::ThreadState, operands));
      case Op::kReadFloatStatus: return status();
      default: return s_.code.emit({.opcode = kWriteFpsr, .n = a});
    }
  }

 private:
  [[nodiscard]] bool has(ir::VectorOption option) const { return (options_ & option) != 0; }
  [[nodiscard]] bool repairs(ir::Repair repair) const { return (i_.imm & repair) != 0; }
  [[nodiscard]] bool is_checked() const {
    return !s_.values.source().has_x86_floats && (!has(ir::kUnchecked) || repairs(ir::kRepairNans));
  }
  [[nodiscard]] uint8_t integer_size() const { return i_.imm; }

  Reg define(Opcode opcode, Reg n, Reg m = kNoReg, Reg a = kNoReg) {
    return define_vector(
        s_, {.opcode = opcode, .size = i_.size, .n = n, .m = m, .a = a, .imm = scalar_ ? ir::kScalar : 0});
  }

  Reg status() { return s_.code.emit({.opcode = kReadFpsr, .d = s_.code.new_gpr()}); }
  Reg state_byte(int64_t offset) {
    return s_.code.emit({.opcode = kLdr, .size = 1, .d = s_.code.new_gpr(), .n = kStateReg, .imm = offset});
  }

  Reg by_operation(Opcode opcode, bool is_scaled = false) {
    FloatOperation operation = {.kind = kind_of(i_.op),
                                .size_log2 = static_cast<uint16_t>(std::countr_zero(i_.size)),
                                .is_scalar = scalar_,
                                .upper = has(ir::kUpper),
                                .signals = has(ir::kSignals),
                                .wide_integer = (i_.op == Op::kFloatFromLanes ? i_.size : integer_size()) == 8,
                                .negate_product = has(ir::kNegateProduct),
                                .negate_even = has(ir::kNegateEven),
                                .negate_odd = has(ir::kNegateOdd)};
    if (i_.op == Op::kFloatNarrow || i_.op == Op::kFloatRound) operation.rounding = i_.imm % ir::kRepairNans;
    if (has(ir::kTruncate)) operation.rounding = static_cast<uint16_t>(ir::Rounding::kTowardsZero);
    const auto [n, m, a] = args_;
    return define_vector(s_, {.opcode = opcode,
                              .size = i_.size,
                              .amount = is_scaled,
                              .n = n,
                              .m = m,
                              .a = a,
                              .imm = operation.parameter()});
  }

  Reg in_software() {
    if (i_.op == Op::kFloatFromInteger) args_[0] = define_vector(s_, {.opcode = kVFromGeneral, .n = args_[0]});
    const Reg result = by_operation(kVInSoftware);
    return i_.op == Op::kFloatToInteger
               ? s_.code.emit({.opcode = kVToGeneral, .d = s_.code.new_gpr(), .n = result})
               : result;
  }

  // Where nothing checks for NaNs, they must keep their signs. A vector `fneg` changes them, at least in QEMU.
  void negate_numbers_of(Reg& operand) {
    if (!s_.values.source().has_x86_floats) return;
    const uint64_t even = has(ir::kNegateEven) ? ir::sign_bit(i_.size) : 0;
    const uint64_t odd = has(ir::kNegateOdd) ? ir::sign_bit(i_.size) : 0;
    const ir::Halves signs =
        i_.size == 8 ? ir::Halves{even, odd} : ir::Halves{even | odd << 32, even | odd << 32};
    const uint64_t limit = ir::repeat(i_.size, i_.size == 4 ? 0xffULL << 24 : 0x7ffULL << 53);
    const Reg doubled = define(kVAdd, operand, operand);
    const Reg is_nan = define(kVCmhi, doubled, select_vector_constant(s_, {limit, limit}));
    operand = define(kVEor, operand, define(kVBic, select_vector_constant(s_, signs), is_nan));
    options_ &= ~ir::kNegateLast;
  }

  Reg arithmetic() {
    // No other op can round up to the least normal number, and the host flushes no half.
    const bool is_scaled =
        repairs(ir::kRepairFlushing) &&
        (i_.op == Op::kFloatMul || i_.op == Op::kFloatMulAdd || (i_.op == Op::kFloatNarrow && i_.size == 8));
    if (!is_checked() || i_.op == Op::kFloatNarrow) return by_operation(kVArithmeticUnchecked, is_scaled);
    if (needs_nzcv(i_)) return by_operation(kVArithmeticKeepingNzcv, is_scaled);
    s_.flags.clobber();
    return by_operation(kVArithmetic, is_scaled);
  }

  Reg extremum() {
    const auto [a, b, unused] = args_;
    const bool is_maximum = i_.op == Op::kFloatMax;
    if (s_.values.source().has_x86_floats) return define(is_maximum ? kVFmaxX86 : kVFminX86, a, b);
    const Reg chosen = define(kVSelect, a, b, is_maximum ? define(kVFcmgt, a, b) : define(kVFcmgt, b, a));
    if (!repairs(ir::kRepairFlushing)) return chosen;
    const Reg is_zero = define(kVFcmeq, chosen, select_vector_constant(s_, ir::kAllZeros));
    return define(kVBic, chosen,
                  define_vector(s_, {.opcode = kVUshr, .size = i_.size, .amount = 1, .n = is_zero}));
  }

  // Where the addend is not needed again, the allocator can make the result in its place.
  Reg multiply_add() {
    const auto [a, b, c] = args_;
    if (is_checked() || scalar_ || has(ir::kNegateEven) != has(ir::kNegateOdd)) return arithmetic();
    return define(has(ir::kNegateProduct) ? kVFmls : kVFmla, a, b,
                  has(ir::kNegateEven) ? define(kVFneg, c) : c);
  }

  Reg is_exact() {
    const auto [a, b, earlier] = args_;
    const Reg first = define(kVFcmeq, a, a);
    const Reg both = a == b ? first : define(kVAnd, first, define(kVFcmeq, b, b));
    const Reg truth = s_.code.emit({.opcode = kVToGeneral, .size = 4, .d = s_.code.new_gpr(), .n = both});
    return earlier == kNoReg ? truth
                             : s_.code.emit({.opcode = kAnd, .d = s_.code.new_gpr(), .n = truth, .m = earlier});
  }

  Reg constant(double number) {
    const uint64_t bits = i_.size == 8 ? std::bit_cast<uint64_t>(number)
                                       : ir::repeat(4, std::bit_cast<uint32_t>(static_cast<float>(number)));
    return select_vector_constant(s_, {bits, bits});
  }

  // What the host's saturating truncation turns into x86's result and flags. Where the argument does not fit,
  // that is something hugely negative.
  Reg ready_to_truncate(unsigned result_size) {
    const Reg source = args_[0];
    const bool truncates = has(ir::kTruncate);
    if (s_.code.target().has(abi::FeatureLevel::kV85)) {
      constexpr Opcode kOpcodes[][2] = {{kVFrint32x, kVFrint32z}, {kVFrint64x, kVFrint64z}};
      return define(kOpcodes[result_size == 8][truncates], source);
    }
    const double limit = result_size == 8 ? 0x1p63 : 0x1p31;
    // Only here can a number with a fraction be out of range, and it must not count as inexact.
    const bool fractions_overflow = i_.size > result_size && !(truncates && scalar_);
    const Reg rounded = fractions_overflow ? define(truncates ? kVFrintz : kVFrinti, source) : source;
    Reg fits = define(kVFcmgt, constant(limit), rounded);
    if (fractions_overflow) fits = define(kVAnd, fits, define(kVFcmge, rounded, constant(-limit)));
    // The top byte all ones: one instruction makes it.
    const uint64_t huge = ir::repeat(i_.size, uint64_t{0xff} << (8 * i_.size - 8));
    const Reg safe = define(kVSelect, source, select_vector_constant(s_, {huge, huge}), fits);
    return truncates ? safe : define(kVFrintx, safe);
  }

  Selection& s_;
  const ir::Instruction& i_;
  uint8_t options_;
  bool scalar_;
  std::array<Reg, 3> args_ = {};
};

}  // namespace

Inst branch_if_exact(Selection& s, ir::Value truth) {
  const ir::Instruction& check = s[truth];
  // A long check is worth the price of saving the flags.
  if (needs_nzcv(check) && s[check.args[2]].args[2] == ir::kNoValue)
    return {.opcode = kCbnz, .n = s.values.use(truth)};
  compare_all(s, check);
  return {.opcode = kBCond, .cond = Cond::kVc};
}

Reg select_float(Selection& s, const ir::Instruction& instruction) {
  return FloatSelector(s, instruction).select();
}

}  // namespace transom::aarch64
