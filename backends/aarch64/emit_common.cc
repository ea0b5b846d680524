// Accesses, sums and moves are most of any code, and vixl's assembler takes over a hundred instructions for
// each. So these are put together from its constants instead. encoding_test.cc holds them to what it would
// write.
#include <bit>

#include "backends/aarch64/emit_forms.h"
#include "backends/aarch64/immediates.h"

namespace transom::aarch64 {
namespace {

using Fields = vx::Assembler;

uint32_t d_and_n(Reg d, Reg n) { return number(d) << vx::Rd_offset | number(n) << vx::Rn_offset; }
uint32_t m_field(Reg m) { return number(m) << vx::Rm_offset; }
uint32_t width_field(unsigned size) { return size == 8 ? vx::SixtyFourBits : vx::ThirtyTwoBits; }

vx::Extend extension(Modifier modifier) {
  static constexpr vx::Extend kExtensions[] = {vx::UXTB, vx::UXTH, vx::UXTW, vx::SXTB, vx::SXTH, vx::SXTW};
  return kExtensions[static_cast<unsigned>(modifier) - static_cast<unsigned>(Modifier::kUxtb)];
}

uint32_t access_operation(const Inst& inst, Reg data, unsigned size_log2) {
  constexpr unsigned kSizeShift = 30;
  const uint32_t direction = inst.opcode == Opcode::kStr ? vx::STRB_w : vx::LDRB_w;
  if (is_vector(data)) return direction | (inst.size == 16 ? vx::STR_q : vx::STR_b | size_log2 << kSizeShift);
  if (inst.opcode != Opcode::kLdrs) return direction | size_log2 << kSizeShift;
  return (inst.narrow && inst.size < 4 ? vx::LDRSB_w : vx::LDRSB_x) | size_log2 << kSizeShift;
}

uint32_t addressing(const Inst& inst, unsigned size_log2) {
  if (inst.m != kNoReg) {
    require(inst.imm == 0 && (inst.amount == 0 || inst.amount == size_log2), "a bad index");
    return vx::LoadStoreRegisterOffsetFixed | m_field(inst.m) | Fields::ImmShiftLS(inst.amount != 0 ? 1 : 0) |
           Fields::ExtendMode(inst.modifier == Modifier::kLsl ? vx::UXTX : extension(inst.modifier));
  }
  if (!writes_back(inst) && is_scaled_offset(inst.imm, inst.size))
    return vx::LoadStoreUnsignedOffsetFixed | Fields::ImmLSUnsigned(inst.imm >> size_log2);
  require(is_unscaled_offset(inst.imm), "an offset is out of range");
  if (!writes_back(inst)) return vx::LoadStoreUnscaledOffsetFixed | Fields::ImmLS(inst.imm);
  if (inst.modifier == Modifier::kPreIndex) return vx::LoadStorePreIndexFixed | Fields::ImmLS(inst.imm);
  return vx::LoadStorePostIndexFixed | Fields::ImmLS(inst.imm);
}

uint32_t second_addend(const Inst& inst) {
  if (inst.m != kNoReg && inst.modifier < Modifier::kUxtb) {
    require(inst.amount < 8 * inst.size && inst.modifier != Modifier::kRor, "a bad shift");
    return vx::AddSubShiftedFixed | m_field(inst.m) | Fields::ShiftDP(vx::Shift(inst.modifier)) |
           Fields::ImmDPShift(inst.amount);
  }
  require(inst.n != kZeroReg && can_take_immediate(inst), "register 31 would be the stack pointer");
  if (inst.m == kNoReg) {
    require(is_arithmetic_immediate(inst.imm), "an immediate is out of range");
    return vx::AddSubImmediateFixed | Fields::ImmAddSub(static_cast<int>(inst.imm));
  }
  require(inst.amount <= 4, "a bad extension");
  return vx::AddSubExtendedFixed | m_field(inst.m) | Fields::ExtendMode(extension(inst.modifier)) |
         Fields::ImmExtendShift(inst.amount);
}

}  // namespace

void emit_sum(Assembler& as, const Inst& inst, vx::AddSubOp operation) {
  as.dci(operation | width_field(inst.size) | second_addend(inst) | d_and_n(inst.d, inst.n));
}

void emit_move(Assembler& as, const Inst& inst) {
  if (is_vector(inst.d))
    return as.dci(uint32_t{vx::NEON_Q} | vx::NEON_ORR | m_field(inst.n) | d_and_n(inst.d, inst.n));
  as.dci(vx::ORR_w | width_field(inst.size) | m_field(inst.n) | d_and_n(inst.d, kZeroReg));
}

void emit_access(Assembler& as, const Inst& inst) {
  require(inst.n != kZeroReg, "the zero register is no base");
  const Reg data = inst.opcode == Opcode::kStr ? inst.a : inst.d;
  const unsigned size_log2 = std::countr_zero(unsigned{inst.size});
  as.dci(access_operation(inst, data, size_log2) | addressing(inst, size_log2) | d_and_n(data, inst.n));
}

void emit_pair(Assembler& as, const Inst& inst) {
  require(inst.n != kZeroReg, "the zero register is no base");
  require(is_pair_offset(inst.imm, inst.size), "a pair's offset is out of range");
  const bool loads = inst.opcode == Opcode::kLdp;
  const Reg first = loads ? inst.d : inst.a;
  const Reg second = loads ? inst.a : inst.m;
  const uint32_t general = inst.size == 8 ? vx::STP_x : vx::STP_w;
  const uint32_t vector = inst.size == 16 ? vx::STP_q : inst.size == 8 ? vx::STP_d : vx::STP_s;
  const uint32_t mode = inst.modifier == Modifier::kPreIndex    ? uint32_t{vx::LoadStorePairPreIndexFixed}
                        : inst.modifier == Modifier::kPostIndex ? uint32_t{vx::LoadStorePairPostIndexFixed}
                                                                : uint32_t{vx::LoadStorePairOffsetFixed};
  as.dci((is_vector(first) ? vector : general) | (loads ? uint32_t{vx::LoadStorePairLBit} : 0) | mode |
         Fields::ImmLSPair(inst.imm, std::countr_zero(inst.size)) | number(second) << vx::Rt2_offset |
         d_and_n(first, inst.n));
}

}  // namespace transom::aarch64
