#include "backends/aarch64/emit_forms.h"

#include <cstddef>

#include "backends/aarch64/immediates.h"
#include "loader/abi/thread_state.h"

namespace transom::aarch64 {

namespace {

using abi::ThreadState;

// In the immediate and extended forms a result in register 31 goes to the stack pointer, unless they set flags.
bool can_take_immediate(const Inst& inst) { return inst.d != kZeroReg || has(inst.opcode, kSetsNzcv); }

vx::Operand shifted_operand(const Inst& inst) {
  require(inst.amount < 8 * inst.size, "a bad shift");
  return {general(inst.m, inst.size), vixl_shift(inst.modifier), inst.amount};
}

}  // namespace

vx::Operand arithmetic_operand(const Inst& inst) {
  const Modifier how = inst.modifier;
  if (inst.m != kNoReg && (how == Modifier::kLsl || how == Modifier::kLsr || how == Modifier::kAsr))
    return shifted_operand(inst);
  require(inst.n != kZeroReg && can_take_immediate(inst), "register 31 would be the stack pointer");
  if (inst.m == kNoReg) {
    require(is_arithmetic_immediate(inst.imm), "an immediate is out of range");
    return inst.imm;
  }
  require(inst.amount <= 4, "a bad extension");
  return vx::Operand(general(inst.m, 4), vixl_extension(how), inst.amount);
}

vx::Operand logical_operand(const Inst& inst) {
  if (inst.m != kNoReg) return shifted_operand(inst);
  require(can_take_immediate(inst) && is_logical_immediate(inst.imm, inst.size),
          "an immediate is out of range");
  return inst.imm;
}

void emit_move(Assembler& as, const Inst& inst) {
  if (is_vector(inst.d)) return as.mov(lanes(inst.d, 1), lanes(inst.n, 1));
  as.mov(general(inst.d, inst.size), general(inst.n, inst.size));
}

void emit_move_immediate(Assembler& as, const Inst& inst) { as.move(inst.d, inst.imm); }

void emit_insert_flags(Assembler& as, const Inst& inst) {
  as.rmif(general(inst.n, 8), inst.amount, vx::StatusFlags(inst.imm << 28));
}

void emit_read_nzcv(Assembler& as, const Inst& inst) { as.mrs(general(inst.d, 8), vx::NZCV); }
void emit_write_nzcv(Assembler& as, const Inst& inst) { as.msr(vx::NZCV, general(inst.n, 8)); }

void emit_trap(Assembler& as, const Inst& inst) { as.brk(static_cast<int>(inst.imm)); }

void emit_call_stub(Assembler& as, const Inst& inst) {
  const vx::MemOperand saved_link = in_thread_state(offsetof(ThreadState, saved_link));
  const bool is_helper = inst.opcode == Opcode::kCallHelper;
  if (is_helper) {
    as.str(vx::x30, saved_link);
    as.move(gpr(abi::kScratch1), inst.imm);
  }
  as.ldr(vx::x16, in_thread_state(is_helper ? offsetof(ThreadState, stubs.helper)
                                            : offsetof(ThreadState, stubs.system_call)));
  as.blr(vx::x16);
  if (is_helper) as.ldr(vx::x30, saved_link);
}

void emit_return_pair(Assembler& as, const Inst& inst) {
  if (inst.opcode == Opcode::kPushPair) return as.dci(abi::kPushReturnPair);
  as.ldp(vx::x29, vx::x30, vx::MemOperand(vx::sp, 16, vx::PostIndex));
}

}  // namespace transom::aarch64
