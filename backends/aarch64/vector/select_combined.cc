// Selection of the vector ops that can do the work of their arguments too.
#include <algorithm>

#include "backends/aarch64/vector/accumulations.h"
#include "backends/aarch64/vector/select.h"
#include "ir/byte_origin.h"

namespace transom::aarch64 {
namespace {

using ir::kVectorBytes;
using enum Opcode;

// Half of a vector's lanes, at twice their size.
struct Widened {
  Value source;
  bool is_upper;
  bool is_signed;
};

class Combiner {
 public:
  Combiner(Selection& s, const ir::Instruction& instruction) : s_(s), i_(instruction) {}

  Reg select() {
    const auto [a, b, unused] = i_.args;
    switch (i_.op) {
      case Op::kVAdd:
      case Op::kVOr:
      case Op::kVXor: {
        const Reg result = join(a, b);
        return result != kNoReg ? result : join(b, a);
      }
      case Op::kVSub: return accumulate(kVSub, a, b);
      case Op::kVMul: return multiply_widened();
      case Op::kVShl: return shift_widened(widened(a), i_.aux);
      case Op::kVShr:
      case Op::kVSar: return shift_widened(unpacked_high(a), (4 * i_.size) - i_.aux);
      case Op::kVPack:
      case Op::kVPackSigned:
      case Op::kVPackRounded: return pack();
      default: return kNoReg;
    }
  }

 private:
  [[nodiscard]] bool is_only_for_this(Value value) const {
    return s_[value].uses == 1 && !s_.values.is_selected(value);
  }
  [[nodiscard]] bool absorbs(Value value, Op op) const {
    return s_[value].uses == 1 && s_.values.can_absorb(value, op);
  }
  [[nodiscard]] bool is_zero(Value value) const { return ir::vector_constant_of(s_, value) == ir::kAllZeros; }

  // For the ops that agree where their arguments have no bit in common.
  Reg join(Value x, Value y) {
    const ir::Instruction& first = s_[x];
    const ir::Instruction& second = s_[y];
    const bool are_opposite_shifts =
        (first.op == Op::kVShl && second.op == Op::kVShr) || (first.op == Op::kVShr && second.op == Op::kVShl);
    if (are_opposite_shifts && first.size == second.size && first.aux + second.aux >= 8 * first.size)
      return accumulate(kVOrr, x, y);
    if (first.op == Op::kVAnd && second.op == Op::kVAndNot) {
      const Value mask = second.args[1];
      const Value chosen = first.args[first.args[0] == mask ? 1 : 0];
      if (std::ranges::count(first.args, mask) == 0 || !absorbs(x, first.op) || !absorbs(y, second.op))
        return kNoReg;
      return define_vector(s_, {.opcode = kVSelect,
                                .n = s_.values.use(chosen),
                                .m = s_.values.use(second.args[0]),
                                .a = s_.values.use(mask)});
    }
    return i_.op == Op::kVAdd ? accumulate(kVAdd, x, y) : kNoReg;
  }

  // Selects the term, and has its instruction take in the total.
  Reg accumulate(Opcode combine, Value total, Value term) {
    constexpr std::array kSteps = {Op::kVShl,     Op::kVShr,           Op::kVSar,         Op::kVMul,
                                   Op::kVMulWide, Op::kVMulWideSigned, Op::kVAddPairsWide};
    if (std::ranges::count(kSteps, s_[term].op) == 0 || !is_only_for_this(term)) return kNoReg;
    const Reg addend = s_.values.use(total);
    const Reg result = s_.values.use(term);
    Inst& step = s_.code.last();
    const auto* const found = std::ranges::find_if(kAccumulations, [&](const Accumulation& row) {
      return row.step == step.opcode && row.combine == combine &&
             (combine == kVOrr || row.widening * step.size == i_.size);
    });
    if (step.d != result || found == kAccumulations.end()) return kNoReg;
    step.opcode = found->fused;
    step.a = addend;
    return result;
  }

  [[nodiscard]] std::optional<Widened> widened(Value value) const {
    const ir::Instruction& extension = s_[value];
    const bool is_signed = extension.op == Op::kVWidenSigned;
    if (2 * extension.size != i_.size || !absorbs(value, is_signed ? Op::kVWidenSigned : Op::kVWiden))
      return std::nullopt;
    return Widened{extension.args[0], (extension.aux & ir::kUpper) != 0, is_signed};
  }

  // SSE2 widens by unpacking to the high half of each lane, and shifting down. The low half must be zero, or
  // be shifted out.
  [[nodiscard]] std::optional<Widened> unpacked_high(Value value) const {
    const ir::Instruction& shuffle = s_[value];
    const unsigned half = i_.size / 2;
    if (shuffle.op != Op::kShuffle || half == 0 || i_.aux > 8 * half) return std::nullopt;
    const auto [source, first] = *ir::origin_of(s_, shuffle, half);
    for (unsigned lane = 0; lane < kVectorBytes; lane += i_.size) {
      if (ir::source_of_bytes(s_, shuffle, lane + half, (first & 8) + (lane / 2), half) != source)
        return std::nullopt;
      for (unsigned byte = i_.aux / 8; byte < half; ++byte) {
        if (!is_zero(ir::origin_of(s_, shuffle, lane + byte)->source)) return std::nullopt;
      }
    }
    if (!absorbs(value, Op::kShuffle)) return std::nullopt;
    return Widened{source, first != 0, i_.op == Op::kVSar};
  }

  Reg shift_widened(const std::optional<Widened>& lanes, unsigned count) {
    constexpr Opcode kOpcodes[2][2] = {{kVUshll, kVUshll2}, {kVSshll, kVSshll2}};
    if (!lanes || count >= 4U * i_.size) return kNoReg;
    return define_vector(s_, {.opcode = kOpcodes[lanes->is_signed][lanes->is_upper],
                              .size = static_cast<uint8_t>(i_.size / 2),
                              .amount = static_cast<uint8_t>(count),
                              .n = s_.values.use(lanes->source)});
  }

  Reg multiply_widened() {
    constexpr Opcode kOpcodes[2][2] = {{kVUmull, kVUmull2}, {kVSmull, kVSmull2}};
    const auto a = widened(i_.args[0]);
    const auto b = a ? widened(i_.args[1]) : std::nullopt;
    if (!a || !b || a->is_signed != b->is_signed || a->is_upper != b->is_upper) return kNoReg;
    return define_vector(s_, {.opcode = kOpcodes[a->is_signed][a->is_upper],
                              .size = static_cast<uint8_t>(i_.size / 2),
                              .n = s_.values.use(a->source),
                              .m = s_.values.use(b->source)});
  }

  // Fixed-point code shifts before it packs.
  [[nodiscard]] bool absorbs_shift(Value value, Op op, unsigned least = 1) const {
    const ir::Instruction& shift = s_[value];
    return shift.size == i_.size && shift.aux >= least && shift.aux <= 4 * i_.size &&
           s_.values.can_absorb(value, op);
  }

  // Into the low half, clearing the other, or else into the high half of `packed`.
  Reg narrow(Value value, Reg packed) {
    const auto define = [&](Opcode lower, Opcode upper, Value source, uint8_t count) {
      return define_vector(s_, {.opcode = packed == kNoReg ? lower : upper,
                                .size = i_.size,
                                .amount = count,
                                .n = s_.values.use(source),
                                .a = packed});
    };
    const auto shifting = [&](Opcode lower, Opcode upper) {
      return define(lower, upper, s_[value].args[0], s_[value].aux);
    };
    if (i_.op == Op::kVPackRounded) return define(kVRshrn, kVRshrn2, value, i_.aux);
    if (i_.op == Op::kVPackSigned)
      return absorbs_shift(value, Op::kVSar) ? shifting(kVSqshrn, kVSqshrn2)
                                             : define(kVSqxtn, kVSqxtn2, value, 0);
    if (absorbs_shift(value, Op::kVSar)) return shifting(kVSqshrun, kVSqshrun2);
    if (absorbs_shift(value, Op::kVShr)) return shifting(kVUqshrn, kVUqshrn2);
    return define(kVSqxtun, kVSqxtun2, value, 0);
  }

  Reg pack() {
    const auto [a, b, unused] = i_.args;
    const uint8_t half = i_.size / 2;
    if (i_.op == Op::kVPackSigned && absorbs_shift(a, Op::kVShr, 8 * half) &&
        absorbs_shift(b, Op::kVShr, 8 * half)) {
      const uint64_t largest = ir::repeat(half, ir::sign_bit(half) - 1);
      const Reg highs = define_vector(s_, {.opcode = kVUzp2,
                                           .size = half,
                                           .n = s_.values.use(s_[a].args[0]),
                                           .m = s_.values.use(s_[b].args[0])});
      return define_vector(
          s_,
          {.opcode = kVUmin, .size = half, .n = highs, .m = select_vector_constant(s_, {largest, largest})});
    }
    const Reg low = narrow(a, kNoReg);
    return is_zero(b) ? low : narrow(b, low);
  }

  Selection& s_;
  const ir::Instruction& i_;
};

}  // namespace

Reg select_combined(Selection& s, const ir::Instruction& instruction) {
  return Combiner(s, instruction).select();
}

}  // namespace transom::aarch64
