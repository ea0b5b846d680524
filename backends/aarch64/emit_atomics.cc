// Ordered and atomic accesses. None of them touches NZCV.
#include <bit>
#include <cstddef>

#include "backends/aarch64/emit_forms.h"
#include "backends/aarch64/immediates.h"
#include "loader/abi/thread_state.h"

// vixl names the byte and halfword forms of an access apart.
#define BY_SIZE(name, ...) \
  (inst.size == 1 ? as.name##b(__VA_ARGS__) : inst.size == 2 ? as.name##h(__VA_ARGS__) : as.name(__VA_ARGS__))

namespace transom::aarch64 {
namespace {

using ir::AtomicOp;

vx::MemOperand location(const Inst& inst) { return vx::MemOperand(general(inst.n, 8)); }

void retry_if_failed(Assembler& as, const vx::Register& status, uint32_t top) {
  as.cbnz(status, (int64_t{top} - as.offset()) / 4);
}

void modify_in_loop(Assembler& as, const Inst& inst, const std::function<void()>& can_fault) {
  const vx::Register old = general(inst.d, inst.size);
  const vx::Register operand = general(inst.m, inst.size);
  const vx::Register changed = general(gpr(abi::kScratch0), inst.size);
  const uint32_t top = as.offset();
  can_fault();
  BY_SIZE(ldaxr, old, location(inst));
  switch (AtomicOp(inst.imm)) {
    case AtomicOp::kAdd: as.add(changed, old, operand); break;
    case AtomicOp::kAnd: as.bic(changed, old, operand); break;
    case AtomicOp::kOr: as.orr(changed, old, operand); break;
    case AtomicOp::kXor: as.eor(changed, old, operand); break;
    case AtomicOp::kSwap: as.mov(changed, operand); break;
    case AtomicOp::kNegate: as.neg(changed, old); break;
  }
  can_fault();
  BY_SIZE(stlxr, vx::w17, changed, location(inst));
  retry_if_failed(as, vx::w17, top);
}

void compare_swap_in_loop(Assembler& as, const Inst& inst, const std::function<void()>& can_fault) {
  as.ubfx(vx::x16, general(inst.a, 8), 0, 8 * inst.size);
  const uint32_t top = as.offset();
  can_fault();
  BY_SIZE(ldaxr, general(inst.d, inst.size), location(inst));
  as.eor(vx::x17, vx::x16, general(inst.d, 8));
  as.cbnz(vx::x17, 3);
  can_fault();
  BY_SIZE(stlxr, vx::w17, general(inst.m, inst.size), location(inst));
  retry_if_failed(as, vx::w17, top);
}

// It borrows all general temporaries, as nothing else needs four in a row.
void compare_swap_pair(Assembler& as, const Inst& inst, const std::function<void()>& can_fault) {
  const auto keep =
      [&](void (vx::Assembler::*move)(const vx::CPURegister&, const vx::CPURegister&, const vx::MemOperand&)) {
        as.add(vx::x17, general(kStateReg, 8), offsetof(abi::ThreadState, operands));
        for (unsigned i = 0; i < 6; i += 2)
          (as.*move)(vx::XRegister(18 + i), vx::XRegister(19 + i), vx::MemOperand(vx::x17, int64_t{8} * i));
      };
  const auto unpack = [&](unsigned first, Reg pair) {
    for (int half = 0; half < 2; ++half) as.umov(vx::XRegister(first + half), lanes(pair, 8), half);
  };
  const vx::MemOperand at(vx::x16);
  as.mov(vx::x16, general(inst.n, 8));
  keep(&vx::Assembler::stp);
  const uint32_t top = as.offset();
  unpack(18, inst.a);
  unpack(20, inst.m);
  can_fault();
  unsigned old = 18;
  if (as.target.has(abi::FeatureLevel::kV82)) {
    as.caspal(vx::x18, vx::x19, vx::x20, vx::x21, at);
  } else {
    // Only a store that succeeds shows that the two loaded words belong together, so a mismatch stores them
    // back.
    old = 22;
    as.ldaxp(vx::x22, vx::x23, at);
    as.eor(vx::x18, vx::x18, vx::x22);
    as.eor(vx::x19, vx::x19, vx::x23);
    as.orr(vx::x18, vx::x18, vx::x19);
    as.cbz(vx::x18, 3);
    as.mov(vx::x20, vx::x22);
    as.mov(vx::x21, vx::x23);
    can_fault();
    as.stlxp(vx::w17, vx::x20, vx::x21, at);
    retry_if_failed(as, vx::w17, top);
  }
  for (int half = 0; half < 2; ++half) as.ins(lanes(inst.d, 8), half, vx::XRegister(old + half));
  keep(&vx::Assembler::ldp);
}

}  // namespace

void emit_ordered_access(Assembler& as, const Inst& inst) {
  const bool has_offset =
      inst.opcode == Opcode::kStlur || inst.opcode == Opcode::kLdapur || inst.opcode == Opcode::kLdapurs;
  require(inst.n != kZeroReg && (has_offset ? is_unscaled_offset(inst.imm) : inst.imm == 0),
          "a bad ordered access");
  const vx::MemOperand at(general(inst.n, 8), inst.imm);
  switch (inst.opcode) {
    case Opcode::kLdar: return BY_SIZE(ldar, general(inst.d, inst.size), at);
    case Opcode::kLdapr: return BY_SIZE(ldapr, general(inst.d, inst.size), at);
    case Opcode::kLdapur: return BY_SIZE(ldapur, general(inst.d, inst.size), at);
    case Opcode::kLdapurs: {
      const vx::Register wide = general(inst.d, inst.narrow ? 4 : 8);
      return inst.size == 1   ? as.ldapursb(wide, at)
             : inst.size == 2 ? as.ldapursh(wide, at)
                              : as.ldapursw(wide, at);
    }
    case Opcode::kStlr: return BY_SIZE(stlr, general(inst.a, inst.size), at);
    default: return BY_SIZE(stlur, general(inst.a, inst.size), at);
  }
}

void emit_barrier(Assembler& as, const Inst& inst) {
  as.dmb(vx::InnerShareable, inst.opcode == Opcode::kDmbLoads ? vx::BarrierReads : vx::BarrierAll);
}

void emit_atomic(Assembler& as, const Inst& inst) {
  const vx::Register operand = general(inst.m, inst.size);
  const vx::Register old = general(inst.d, inst.size);
  switch (AtomicOp(inst.imm)) {
    case AtomicOp::kAdd: return BY_SIZE(ldaddal, operand, old, location(inst));
    case AtomicOp::kAnd: return BY_SIZE(ldclral, operand, old, location(inst));
    case AtomicOp::kOr: return BY_SIZE(ldsetal, operand, old, location(inst));
    case AtomicOp::kXor: return BY_SIZE(ldeoral, operand, old, location(inst));
    default: return BY_SIZE(swpal, operand, old, location(inst));
  }
}

void emit_compare_swap(Assembler& as, const Inst& inst) {
  BY_SIZE(casal, general(inst.d, inst.size), general(inst.m, inst.size), location(inst));
}

void emit_atomic_sequence(Assembler& as, const Inst& inst, const std::function<void()>& can_fault) {
  if (inst.opcode == Opcode::kAtomicLoop) modify_in_loop(as, inst, can_fault);
  if (inst.opcode == Opcode::kCasLoop) compare_swap_in_loop(as, inst, can_fault);
  if (inst.opcode == Opcode::kCasPair) compare_swap_pair(as, inst, can_fault);
  // An exclusive store lets a later load pass it, which a locked instruction does not.
  if (as.target.ordered()) as.dmb(vx::InnerShareable, vx::BarrierAll);
}

}  // namespace transom::aarch64
