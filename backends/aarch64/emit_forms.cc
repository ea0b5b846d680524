#include "backends/aarch64/emit_forms.h"

#include <cstddef>

#include "backends/aarch64/immediates.h"
#include "loader/abi/thread_state.h"

namespace transom::aarch64 {

using abi::ThreadState;

vx::Operand second_operand(const Inst& inst) {
  if (inst.m == kNoReg) {
    require(can_take_immediate(inst) && is_logical_immediate(inst.imm, inst.size),
            "an immediate is out of range");
    return inst.imm;
  }
  require(inst.modifier <= Modifier::kRor && inst.amount < 8 * inst.size, "a bad shift");
  return {general(inst.m, inst.size), vx::Shift(inst.modifier), inst.amount};
}

void emit_move_immediate(Assembler& as, const Inst& inst) { as.move(inst.d, inst.imm); }

void emit_insert_flags(Assembler& as, const Inst& inst) {
  as.rmif(general(inst.n, 8), inst.amount, vx::StatusFlags(inst.imm << 28));
}

void emit_read_nzcv(Assembler& as, const Inst& inst) { as.mrs(general(inst.d, 8), vx::NZCV); }
void emit_write_nzcv(Assembler& as, const Inst& inst) { as.msr(vx::NZCV, general(inst.n, 8)); }

void emit_trap(Assembler& as, const Inst& inst) { as.brk(static_cast<int>(inst.imm)); }

void emit_call_stub(Assembler& as, const Inst& inst) {
  constexpr Reg kLink = gpr(vx::kLinkRegCode);
  constexpr int64_t kSavedLink = offsetof(ThreadState, saved_link);
  const bool is_helper = inst.opcode == Opcode::kCallHelper;
  if (is_helper) {
    emit_access(as, {.opcode = Opcode::kStr, .n = kStateReg, .a = kLink, .imm = kSavedLink});
    as.move(gpr(abi::kScratch1), inst.imm);
  }
  const int64_t stub =
      is_helper ? offsetof(ThreadState, stubs.helper) : offsetof(ThreadState, stubs.system_call);
  emit_access(as, {.opcode = Opcode::kLdr, .d = gpr(abi::kScratch0), .n = kStateReg, .imm = stub});
  as.blr(vx::x16);
  if (is_helper) emit_access(as, {.opcode = Opcode::kLdr, .d = kLink, .n = kStateReg, .imm = kSavedLink});
}

void emit_return_pair(Assembler& as, const Inst& inst) {
  if (inst.opcode == Opcode::kPushPair) return as.dci(abi::kPushReturnPair);
  as.ldp(vx::x29, vx::x30, vx::MemOperand(vx::sp, 16, vx::PostIndex));
}

}  // namespace transom::aarch64
