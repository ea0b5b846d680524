// Plain loads and stores, single and paired.
#include <bit>

#include "backends/aarch64/emit_forms.h"
#include "backends/aarch64/immediates.h"

namespace transom::aarch64 {
namespace {

vx::Register base_of(const Inst& access) {
  require(access.n != kZeroReg, "the zero register is no base");
  return general(access.n, 8);
}

vx::MemOperand base_and_offset(const Inst& access) {
  const vx::AddrMode mode = access.modifier == Modifier::kPreIndex    ? vx::PreIndex
                            : access.modifier == Modifier::kPostIndex ? vx::PostIndex
                                                                      : vx::Offset;
  return vx::MemOperand(base_of(access), access.imm, mode);
}

vx::MemOperand address_of(const Inst& access) {
  if (access.m == kNoReg) {
    require(writes_back(access) ? is_unscaled_offset(access.imm) : is_access_offset(access.imm, access.size),
            "an offset is out of range");
    return base_and_offset(access);
  }
  require(access.imm == 0 && (access.amount == 0 || access.amount == std::countr_zero(access.size)),
          "a bad index");
  if (access.modifier == Modifier::kLsl) return {base_of(access), general(access.m, 8), vx::LSL, access.amount};
  require(access.modifier == Modifier::kUxtw || access.modifier == Modifier::kSxtw, "a bad index");
  return {base_of(access), general(access.m, 4), vixl_extension(access.modifier), access.amount};
}

vx::CPURegister data(Reg reg, unsigned size) {
  if (is_vector(reg)) return scalar(reg, size);
  return general(reg, size);
}

}  // namespace

void emit_load(Assembler& as, const Inst& inst) {
  const vx::MemOperand at = address_of(inst);
  if (is_vector(inst.d)) return as.ldr(scalar(inst.d, inst.size), at);
  BY_SIZE(ldr, general(inst.d, inst.size), at);
}

void emit_signed_load(Assembler& as, const Inst& inst) {
  const vx::MemOperand at = address_of(inst);
  const vx::Register wide = general(inst.d, inst.result_size);
  inst.size == 1 ? as.ldrsb(wide, at) : inst.size == 2 ? as.ldrsh(wide, at) : as.ldrsw(wide, at);
}

void emit_store(Assembler& as, const Inst& inst) {
  const vx::MemOperand at = address_of(inst);
  if (is_vector(inst.a)) return as.str(scalar(inst.a, inst.size), at);
  BY_SIZE(str, general(inst.a, inst.size), at);
}

void emit_pair(Assembler& as, const Inst& inst) {
  require(is_pair_offset(inst.imm, inst.size), "a pair's offset is out of range");
  const vx::MemOperand at = base_and_offset(inst);
  if (inst.opcode == Opcode::kLdp) return as.ldp(data(inst.d, inst.size), data(inst.a, inst.size), at);
  as.stp(data(inst.a, inst.size), data(inst.m, inst.size), at);
}

}  // namespace transom::aarch64
