#include "backends/aarch64/emit_forms.h"

#include <bit>
#include <cstddef>

#include "backends/aarch64/immediates.h"
#include "loader/abi/thread_state.h"

namespace transom::aarch64 {
namespace {

using abi::ThreadState;

vx::Extend extension(Modifier modifier) {
  constexpr vx::Extend kExtensions[] = {vx::UXTB, vx::UXTH, vx::UXTW, vx::SXTB, vx::SXTH, vx::SXTW};
  return kExtensions[static_cast<unsigned>(modifier) - static_cast<unsigned>(Modifier::kUxtb)];
}

vx::MemOperand base_and_offset(const Inst& inst) {
  require(inst.n != kZeroReg, "the zero register is no base");
  const vx::AddrMode mode = inst.modifier == Modifier::kPreIndex    ? vx::PreIndex
                            : inst.modifier == Modifier::kPostIndex ? vx::PostIndex
                                                                    : vx::Offset;
  return vx::MemOperand(general(inst.n, 8), inst.imm, mode);
}

vx::MemOperand address(const Inst& inst) {
  if (inst.m == kNoReg) {
    require(inst.modifier >= Modifier::kPreIndex ? is_unscaled_offset(inst.imm)
                                                 : is_access_offset(inst.imm, inst.size),
            "an offset is out of range");
    return base_and_offset(inst);
  }
  require(inst.n != kZeroReg && inst.imm == 0 && (inst.amount == 0 || 1U << inst.amount == inst.size),
          "a bad index");
  if (inst.modifier == Modifier::kLsl) return {general(inst.n, 8), general(inst.m, 8), vx::LSL, inst.amount};
  return {general(inst.n, 8), general(inst.m, 4), extension(inst.modifier), inst.amount};
}

vx::CPURegister data(Reg reg, unsigned size) {
  return is_vector(reg) ? vx::CPURegister(scalar(reg, size)) : vx::CPURegister(general(reg, size));
}

}  // namespace

vx::Operand second_operand(const Inst& inst, bool is_logical) {
  // In the immediate and extended forms, register 31 is the stack pointer.
  const bool may_discard = inst.d != kZeroReg || has(inst.opcode, kSetsNzcv);
  if (inst.m == kNoReg) {
    require(may_discard && (is_logical ? is_logical_immediate(inst.imm, inst.size)
                                       : is_arithmetic_immediate(inst.imm) && inst.n != kZeroReg),
            "an immediate is out of range");
    return inst.imm;
  }
  if (inst.modifier >= Modifier::kUxtb) {
    require(!is_logical && may_discard && inst.n != kZeroReg && inst.amount <= 4, "a bad extension");
    return vx::Operand(general(inst.m, 4), extension(inst.modifier), inst.amount);
  }
  require(inst.amount < 8 * inst.size && (is_logical || inst.modifier != Modifier::kRor), "a bad shift");
  return {general(inst.m, inst.size), vx::Shift(inst.modifier), inst.amount};
}

void emit_move(Assembler& as, const Inst& inst) {
  if (is_vector(inst.d)) return as.mov(lanes(inst.d, 1), lanes(inst.n, 1));
  as.orr(general(inst.d, inst.size), general(kZeroReg, inst.size), general(inst.n, inst.size));
}

void emit_move_immediate(Assembler& as, const Inst& inst) { as.move(inst.d, inst.imm); }

void emit_insert_flags(Assembler& as, const Inst& inst) {
  as.rmif(general(inst.n, 8), inst.amount, vx::StatusFlags(inst.imm << 28));
}

void emit_read_nzcv(Assembler& as, const Inst& inst) { as.mrs(general(inst.d, 8), vx::NZCV); }
void emit_write_nzcv(Assembler& as, const Inst& inst) { as.msr(vx::NZCV, general(inst.n, 8)); }

void emit_access(Assembler& as, const Inst& inst) {
  const vx::MemOperand at = address(inst);
  const bool stores = inst.opcode == Opcode::kStr;
  const Reg reg = stores ? inst.a : inst.d;
  if (inst.opcode == Opcode::kLdrs) {
    const vx::Register result = general(reg, inst.narrow ? 4 : 8);
    return inst.size == 1 ? as.ldrsb(result, at) : inst.size == 2 ? as.ldrsh(result, at) : as.ldrsw(result, at);
  }
  if (is_vector(reg) || inst.size >= 4)
    return stores ? as.str(data(reg, inst.size), at) : as.ldr(data(reg, inst.size), at);
  if (inst.size == 2) return stores ? as.strh(general(reg, 4), at) : as.ldrh(general(reg, 4), at);
  stores ? as.strb(general(reg, 4), at) : as.ldrb(general(reg, 4), at);
}

void emit_pair(Assembler& as, const Inst& inst) {
  require(is_pair_offset(inst.imm, inst.size), "a pair's offset is out of range");
  if (inst.opcode == Opcode::kLdp)
    return as.ldp(data(inst.d, inst.size), data(inst.a, inst.size), base_and_offset(inst));
  as.stp(data(inst.a, inst.size), data(inst.m, inst.size), base_and_offset(inst));
}

void emit_trap(Assembler& as, const Inst& inst) { as.brk(static_cast<int>(inst.imm)); }

void emit_call_stub(Assembler& as, const Inst& inst) {
  const bool is_helper = inst.opcode == Opcode::kCallHelper;
  if (is_helper) {
    as.str(vx::x30, in_thread_state(offsetof(ThreadState, saved_link)));
    as.move(gpr(abi::kScratch1), inst.imm);
  }
  as.ldr(vx::x16, in_thread_state(is_helper ? offsetof(ThreadState, stubs.helper)
                                            : offsetof(ThreadState, stubs.system_call)));
  as.blr(vx::x16);
  if (is_helper) as.ldr(vx::x30, in_thread_state(offsetof(ThreadState, saved_link)));
}

void emit_return_pair(Assembler& as, const Inst& inst) {
  if (inst.opcode == Opcode::kPushPair) return as.dci(abi::kPushReturnPair);
  as.ldp(vx::x29, vx::x30, vx::MemOperand(vx::sp, 16, vx::PostIndex));
}

}  // namespace transom::aarch64
