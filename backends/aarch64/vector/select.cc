// Selection of the vector ops on bits and integers.
#include "backends/aarch64/vector/select.h"

#include <bit>
#include <utility>

#include "backends/aarch64/operands.h"
#include "ir/byte_origin.h"

namespace transom::aarch64 {
namespace {

using enum Opcode;

// The ops that are one instruction on their arguments in order, with aux as its amount.
Opcode direct_opcode(Op op) {
  switch (op) {
    case Op::kLookup: return kVTbl;
    case Op::kVAnd: return kVAnd;
    case Op::kVAndNot: return kVBic;
    case Op::kVOr: return kVOrr;
    case Op::kVXor: return kVEor;
    case Op::kVShl: return kVShl;
    case Op::kVShlSaturate: return kVUqshl;
    case Op::kVShr: return kVUshr;
    case Op::kVSar: return kVSshr;
    case Op::kVShift: return kVUshl;
    case Op::kVShiftSigned: return kVSshl;
    case Op::kVAdd: return kVAdd;
    case Op::kVAddSaturate: return kVUqadd;
    case Op::kVAddSaturateSigned: return kVSqadd;
    case Op::kVSub: return kVSub;
    case Op::kVSubSaturate: return kVUqsub;
    case Op::kVSubSaturateSigned: return kVSqsub;
    case Op::kVAbs: return kVAbs;
    case Op::kVDistance: return kVUabd;
    case Op::kVAverage: return kVUrhadd;
    case Op::kVMul: return kVMul;
    case Op::kVMin: return kVUmin;
    case Op::kVMinSigned: return kVSmin;
    case Op::kVMax: return kVUmax;
    case Op::kVMaxSigned: return kVSmax;
    case Op::kVEqual: return kVCmeq;
    case Op::kVAbove: return kVCmhi;
    case Op::kVGreater: return kVCmgt;
    case Op::kVAddPairs: return kVAddp;
    case Op::kVMaxPairs: return kVUmaxp;
    case Op::kVAddPairsWide: return kVUaddlp;
    case Op::kVMinAcross: return kVUminv;
    default: return kNop;
  }
}

class LaneSelector {
 public:
  LaneSelector(Selection& s, const ir::Instruction& instruction)
      : s_(s), i_(instruction), a_(instruction.args[0]), b_(instruction.args[1]), c_(instruction.args[2]) {}

  Reg select() {
    if (const Reg shorter = with_constant_absorbed(); shorter != kNoReg) return shorter;
    if (const Reg combined = select_combined(s_, i_); combined != kNoReg) return combined;
    switch (i_.op) {
      case Op::kVectorFromInteger: return from_integer();
      case Op::kExtractLane: return extract_lane();
      case Op::kInsertLane: return tied(kVInsGeneral, a_, b_);
      case Op::kStateAddress: {
        Inst sum = arithmetic(s_.code, s_.values, kAdd, 8, kStateReg, a_);
        sum.d = s_.code.new_gpr();
        return s_.code.emit(sum);
      }
      case Op::kAligned: return aligned();
      case Op::kDeposit: return permute_bits(kDeposit);
      case Op::kGather: return permute_bits(kGather);
      case Op::kLoadLanes: return load_lanes();
      case Op::kFindInSet: return find_in_set();
      case Op::kVSelect: return tied(kVSelect, a_, b_, c_);
      case Op::kVAddAcross: return plain(i_.size == 8 ? kVAddHalves : kVAddv, a_);
      case Op::kVWiden: return plain(by_half(kVUxtl, kVUxtl2), a_);
      case Op::kVWidenSigned: return plain(by_half(kVSxtl, kVSxtl2), a_);
      case Op::kVMulWide: return plain(by_half(kVUmull, kVUmull2), a_, b_);
      case Op::kVMulWideSigned: return plain(by_half(kVSmull, kVSmull2), a_, b_);
      case Op::kVMulCarryless: return plain(by_half(kVPmull, kVPmull2), a_, b_);
      case Op::kAesSubstitute: return aes_substitute();
      case Op::kAesMix: return plain(i_.aux == 0 ? kVAesmc : kVAesimc, a_);
      case Op::kSha1Rounds: return sha1_rounds();
      case Op::kSha256Rounds: return i_.aux == 0 ? tied(kVSha256h, a_, b_, c_) : tied(kVSha256h2, b_, a_, c_);
      case Op::kSha256BeginSchedule: return tied(kVSha256su0, a_, b_);
      case Op::kSha256EndSchedule: return tied(kVSha256su1, a_, b_, c_);
      default: return plain(direct_opcode(i_.op), a_, b_);
    }
  }

 private:
  Reg use(Value value) { return value == ir::kNoValue ? kNoReg : s_.values.use(value); }
  Reg define(Opcode opcode, Reg n, Reg m = kNoReg, Reg a = kNoReg) {
    return define_vector(s_, {.opcode = opcode, .size = i_.size, .amount = i_.aux, .n = n, .m = m, .a = a});
  }
  Reg tied(Opcode opcode, Value a, Value n, Value m = ir::kNoValue) {
    const std::array regs = {use(n), use(m), use(a)};
    return define(opcode, regs[0], regs[1], regs[2]);
  }
  Reg plain(Opcode opcode, Value n, Value m = ir::kNoValue) { return tied(opcode, ir::kNoValue, n, m); }
  [[nodiscard]] Opcode by_half(Opcode lower, Opcode upper) const {
    return (i_.aux & ir::kUpper) != 0 ? upper : lower;
  }
  [[nodiscard]] bool is(Value value, ir::Halves constant) const {
    return ir::vector_constant_of(s_, value) == constant;
  }

  Reg with_constant_absorbed() {
    switch (i_.op) {
      case Op::kVEqual:
        if (is(a_, ir::kAllZeros)) std::swap(a_, b_);
        return is(b_, ir::kAllZeros) ? plain(kVCmeqZero, a_) : kNoReg;
      case Op::kVGreater:
        if (is(a_, ir::kAllZeros)) return plain(kVCmltZero, b_);
        return is(b_, ir::kAllZeros) ? plain(kVCmgtZero, a_) : kNoReg;
      case Op::kVSub: return is(a_, ir::kAllZeros) ? plain(kVNeg, b_) : kNoReg;
      case Op::kVXor:
        if (is(a_, ir::kAllOnes)) std::swap(a_, b_);
        return is(b_, ir::kAllOnes) ? plain(kVNot, a_) : kNoReg;
      default: return kNoReg;
    }
  }

  // The low bits land just below the top byte, which Linux has the host ignore in an address.
  Reg aligned() {
    const Reg address = s_.values.use_not_zero_register(a_);
    const auto shift = static_cast<uint8_t>(56 - std::countr_zero(i_.aux));
    return s_.code.cached({.opcode = kAdd, .amount = shift, .n = address, .m = address});
  }

  Reg permute_bits(Opcode opcode) {
    const std::array regs = {use(a_), use(b_)};
    return s_.code.emit({.opcode = opcode, .d = s_.code.new_gpr(), .n = regs[0], .m = regs[1]});
  }

  // A guest's signal handler would not keep the predicate, so the load is no boundary.
  Reg load_lanes() {
    const std::array regs = {s_.values.use_not_zero_register(a_), use(b_)};
    const uint8_t point = s_.state_point(i_) | kMidway;
    s_.code.emit({.opcode = kVAllLanes});
    return define_vector(s_, {.opcode = kVLoadLanes,
                              .size = i_.size,
                              .amount = static_cast<uint8_t>(i_.imm),
                              .point = point,
                              .n = regs[0],
                              .m = regs[1]});
  }

  Reg find_in_set() {
    const std::array regs = {use(a_), use(b_)};
    s_.flags.clobber();
    return s_.code.emit(
        {.opcode = kVFindInSet, .amount = i_.aux, .d = s_.code.new_gpr(), .n = regs[0], .m = regs[1]});
  }

  Reg from_integer() {
    if (i_.size >= 4) return plain(kVFromGeneral, a_);
    const Reg source = use(a_);
    return define(kVInsGeneral, source, kNoReg, select_vector_constant(s_, ir::kAllZeros));
  }

  Reg extract_lane() {
    uint8_t lane = i_.aux;
    while (s_[a_].op == Op::kShuffle) {
      const unsigned from = ir::origin_of(s_, s_[a_], lane * i_.size)->byte / i_.size;
      const Value source = ir::source_of_bytes(s_, s_[a_], lane * i_.size, from * i_.size, i_.size);
      if (source == ir::kNoValue || !s_.values.can_absorb(a_, Op::kShuffle)) break;
      a_ = source;
      lane = from;
    }
    const Opcode opcode = lane == 0 && i_.size >= 4 ? kVToGeneral : kVUmov;
    const Reg source = use(a_);
    return s_.code.emit(
        {.opcode = opcode, .size = i_.size, .amount = lane, .d = s_.code.new_gpr(), .n = source});
  }

  // The host adds a round's key before it substitutes, and x86 afterwards.
  Reg aes_substitute() {
    const Opcode opcode = i_.aux == 0 ? kVAese : kVAesd;
    if (s_.values.can_absorb(a_, Op::kVXor)) return tied(opcode, s_[a_].args[0], s_[a_].args[1]);
    const Reg state = use(a_);
    return define(opcode, state, kNoReg, select_vector_constant(s_, ir::kAllZeros));
  }

  Reg sha1_rounds() {
    constexpr std::array kOpcodes = {kVSha1c, kVSha1p, kVSha1m, kVSha1p};
    const std::array regs = {use(a_), use(b_), select_vector_constant(s_, ir::kAllZeros)};
    return define(kOpcodes[i_.aux], regs[2], regs[1], regs[0]);
  }

  Selection& s_;
  const ir::Instruction& i_;
  Value a_;
  Value b_;
  Value c_;
};

}  // namespace

Reg select_vector(Selection& s, const ir::Instruction& instruction) {
  if (instruction.op == Op::kVectorConstant) return select_vector_constant(s, ir::halves_of(s, instruction));
  if (instruction.op == Op::kShuffle) return select_shuffle(s, instruction);
  if (has(instruction.op, ir::kFloatFamily)) return select_float(s, instruction);
  return LaneSelector(s, instruction).select();
}

}  // namespace transom::aarch64
