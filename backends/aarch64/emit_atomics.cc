// Ordered and atomic accesses. None of them touches NZCV.
#include <algorithm>
#include <bit>
#include <cstddef>
#include <utility>

#include "backends/aarch64/emit_forms.h"
#include "backends/aarch64/immediates.h"
#include "loader/abi/thread_state.h"

namespace transom::aarch64 {
namespace {

using ir::AtomicOp;

vx::MemOperand location(const Inst& inst) { return vx::MemOperand(general(inst.n, 8)); }

void retry_if_failed(Assembler& as, const vx::Register& status, uint32_t top) {
  as.cbnz(status, (int64_t{top} - as.offset()) / 4);
}

void fence_if_ordered(Assembler& as) {
  if (as.target.ordered()) as.dmb(vx::InnerShareable, vx::BarrierAll);
}

// An exclusive store lets a later load pass it, which a locked instruction does not.
void finish_locked_loop(Assembler& as, const vx::Register& status, uint32_t top) {
  retry_if_failed(as, status, top);
  fence_if_ordered(as);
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
  finish_locked_loop(as, vx::w17, top);
}

// Leaves 0 in x16 if the value found is the expected one.
void compare_found(Assembler& as, const Inst& inst) {
  const unsigned size = std::max<unsigned>(inst.size, 4);
  as.eor(general(gpr(abi::kScratch0), size), general(inst.d, size), general(inst.a, size));
  if (inst.size < 4) as.ubfx(vx::w16, vx::w16, 0, 8 * inst.size);
}

// A `casal` that fails stores nothing, and so may pass an earlier plain store. Only one behind a barrier
// counts.
void compare_swap(Assembler& as, const Inst& inst, const std::function<void()>& can_fault) {
  const auto attempt = [&] {
    as.mov(general(inst.d, 8), general(inst.a, 8));
    can_fault();
    BY_SIZE(casal, general(inst.d, inst.size), general(inst.m, inst.size), location(inst));
  };
  attempt();
  if (!as.target.ordered()) return;
  compare_found(as, inst);
  as.cbz(vx::x16, 4);
  as.dmb(vx::InnerShareable, vx::BarrierAll);
  attempt();
}

// As on x86, a mismatch stores the old value back. That orders it, and faults where memory is read-only.
void compare_swap_in_loop(Assembler& as, const Inst& inst, const std::function<void()>& can_fault) {
  const uint32_t top = as.offset();
  can_fault();
  BY_SIZE(ldaxr, general(inst.d, inst.size), location(inst));
  compare_found(as, inst);
  as.mov(vx::x17, general(inst.m, 8));
  as.cbz(vx::x16, 2);
  as.mov(vx::x17, general(inst.d, 8));
  can_fault();
  BY_SIZE(stlxr, vx::w16, general(gpr(abi::kScratch1), inst.size), location(inst));
  finish_locked_loop(as, vx::w16, top);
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
  unsigned old = 18;
  if (as.target.has(abi::FeatureLevel::kV82)) {
    fence_if_ordered(as);  // for a mismatch, which stores nothing
    can_fault();
    as.caspal(vx::x18, vx::x19, vx::x20, vx::x21, at);
  } else {
    // Only a store that succeeds shows that the two loaded words belong together, so a mismatch stores them
    // back.
    old = 22;
    can_fault();
    as.ldaxp(vx::x22, vx::x23, at);
    as.eor(vx::x18, vx::x18, vx::x22);
    as.eor(vx::x19, vx::x19, vx::x23);
    as.orr(vx::x18, vx::x18, vx::x19);
    as.cbz(vx::x18, 3);
    as.mov(vx::x20, vx::x22);
    as.mov(vx::x21, vx::x23);
    can_fault();
    as.stlxp(vx::w17, vx::x20, vx::x21, at);
    finish_locked_loop(as, vx::w17, top);
  }
  for (int half = 0; half < 2; ++half) as.ins(lanes(inst.d, 8), half, vx::XRegister(old + half));
  keep(&vx::Assembler::ldp);
}

void vector_from_scratch(Assembler& as, Reg vector) {
  as.fmov(scalar(vector, 8), vx::x16);
  as.ins(lanes(vector, 8), 1, vx::x17);
}

void scratch_from_vector(Assembler& as, Reg vector) {
  as.fmov(vx::x16, scalar(vector, 8));
  as.umov(vx::x17, lanes(vector, 8), 1);
}

// LSE2 makes an aligned pair of general registers atomic, but no access of a vector register.
void access_as_pair(Assembler& as, const Inst& inst, const std::function<void()>& can_fault) {
  require(is_pair_offset(inst.imm, 8), "a pair's offset is out of range");
  const vx::MemOperand at(general(inst.n, 8), inst.imm);
  if (inst.opcode == Opcode::kStoreAsPair) {
    scratch_from_vector(as, inst.a);
    can_fault();
    return as.stp(vx::x16, vx::x17, at);
  }
  can_fault();
  as.ldp(vx::x16, vx::x17, at);
  vector_from_scratch(as, inst.d);
}

// Without LSE2, only a store that succeeds shows that two loaded words belong together.
void load_in_loop(Assembler& as, const Inst& inst, const std::function<void()>& can_fault) {
  const uint32_t top = as.offset();
  can_fault();
  as.ldaxp(vx::x16, vx::x17, location(inst));
  can_fault();
  as.stxp(general(inst.m, 4), vx::x16, vx::x17, location(inst));
  retry_if_failed(as, general(inst.m, 4), top);
  vector_from_scratch(as, inst.d);
}

// The nearest to that without writing: low, high, low, high, until they repeat. If either half stood still
// meanwhile, the two were in memory together.
void load_until_stable(Assembler& as, const Inst& inst, const std::function<void()>& can_fault) {
  const auto load_half = [&](int half) {
    if (half != 0) as.add(vx::x16, general(inst.n, 8), 8);
    const vx::MemOperand at = half != 0 ? vx::MemOperand(vx::x16) : location(inst);
    can_fault();
    as.target.has(abi::FeatureLevel::kV82) ? as.ldapr(vx::x16, at) : as.ldar(vx::x16, at);
  };
  const uint32_t top = as.offset();
  load_half(0);
  as.fmov(scalar(inst.d, 8), vx::x16);
  load_half(1);
  as.ins(lanes(inst.d, 8), 1, vx::x16);
  for (int half = 0; half < 2; ++half) {
    load_half(half);
    as.umov(vx::x17, lanes(inst.d, 8), half);
    as.eor(vx::x16, vx::x16, vx::x17);
    retry_if_failed(as, vx::x16, top);
  }
}

void store_in_loop(Assembler& as, const Inst& inst, const std::function<void()>& can_fault) {
  scratch_from_vector(as, inst.a);
  const uint32_t top = as.offset();
  can_fault();
  as.ldxp(vx::xzr, general(inst.d, 8), location(inst));
  can_fault();
  as.stlxp(general(inst.d, 4), vx::x16, vx::x17, location(inst));
  retry_if_failed(as, general(inst.d, 4), top);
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
      const vx::Register wide = general(inst.d, inst.result_size);
      return inst.size == 1   ? as.ldapursb(wide, at)
             : inst.size == 2 ? as.ldapursh(wide, at)
                              : as.ldapursw(wide, at);
    }
    case Opcode::kStlr: return BY_SIZE(stlr, general(inst.a, inst.size), at);
    default: return BY_SIZE(stlur, general(inst.a, inst.size), at);
  }
}

void emit_acquire_after(Assembler& as, const Inst& inst) {
  vx::Register loaded = vx::x17;
  if (is_vector(inst.n)) {
    // Every half of a vector may be a read of its own.
    constexpr Reg kScratch = vector(abi::kVectorScratch0);
    Reg all = inst.n;
    if (inst.m != kNoReg) as.orr(lanes(all = kScratch, 1), lanes(inst.n, 1), lanes(inst.m, 1));
    if (inst.size == 16) as.addp(scalar(kScratch, 8), lanes(std::exchange(all, kScratch), 8));
    as.fmov(loaded, scalar(all, 8));
  } else if (inst.m != kNoReg) {
    as.orr(loaded, general(inst.n, 8), general(inst.m, 8));
  } else {
    loaded = general(inst.n, 8);
  }
  as.add(vx::x17, general(kStateReg, 8), vx::Operand(loaded, vx::LSR, 63));
  // Into the zero register, it would be no acquire.
  const vx::MemOperand at(vx::x17);
  as.target.has(abi::FeatureLevel::kV82) ? as.ldaprb(vx::w17, at) : as.ldarb(vx::w17, at);
}

void emit_barrier(Assembler& as, const Inst& inst) {
  as.dmb(vx::InnerShareable, inst.opcode == Opcode::kDmbLoads    ? vx::BarrierReads
                             : inst.opcode == Opcode::kDmbStores ? vx::BarrierWrites
                                                                 : vx::BarrierAll);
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

void emit_atomic_sequence(Assembler& as, const Inst& inst, const std::function<void()>& can_fault) {
  switch (inst.opcode) {
    case Opcode::kAtomicLoop: return modify_in_loop(as, inst, can_fault);
    case Opcode::kCasal: return compare_swap(as, inst, can_fault);
    case Opcode::kCasLoop: return compare_swap_in_loop(as, inst, can_fault);
    case Opcode::kCasPair: return compare_swap_pair(as, inst, can_fault);
    case Opcode::kLoadLoop: return load_in_loop(as, inst, can_fault);
    case Opcode::kLoadUntilStable: return load_until_stable(as, inst, can_fault);
    case Opcode::kStoreLoop: return store_in_loop(as, inst, can_fault);
    default: return access_as_pair(as, inst, can_fault);
  }
}

}  // namespace transom::aarch64
