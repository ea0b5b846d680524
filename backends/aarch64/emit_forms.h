// The opcodes whose operands no general rule lays out.
#pragma once

#include <functional>

#include "backends/aarch64/assembler.h"

// vixl names the byte and halfword forms of an access apart.
#define BY_SIZE(name, ...) \
  (inst.size == 1 ? as.name##b(__VA_ARGS__) : inst.size == 2 ? as.name##h(__VA_ARGS__) : as.name(__VA_ARGS__))

namespace transom::aarch64 {

// emit_accesses.cc
void emit_load(Assembler& as, const Inst& inst);
void emit_signed_load(Assembler& as, const Inst& inst);
void emit_store(Assembler& as, const Inst& inst);
void emit_pair(Assembler& as, const Inst& inst);

// emit_forms.cc
vx::Operand arithmetic_operand(const Inst& inst);  // the second, of an addition or a subtraction
vx::Operand logical_operand(const Inst& inst);
void emit_move(Assembler& as, const Inst& inst);
void emit_move_immediate(Assembler& as, const Inst& inst);
void emit_insert_flags(Assembler& as, const Inst& inst);
void emit_read_nzcv(Assembler& as, const Inst& inst);
void emit_write_nzcv(Assembler& as, const Inst& inst);
void emit_trap(Assembler& as, const Inst& inst);
void emit_call_stub(Assembler& as, const Inst& inst);
void emit_return_pair(Assembler& as, const Inst& inst);

// emit_bits.cc
void emit_count_ones(Assembler& as, const Inst& inst);
void emit_deposit_or_gather(Assembler& as, const Inst& inst);
void emit_crc32c(Assembler& as, const Inst& inst);

// emit_atomics.cc
void emit_ordered_access(Assembler& as, const Inst& inst);
void emit_acquire_after(Assembler& as, const Inst& inst);
void emit_barrier(Assembler& as, const Inst& inst);
void emit_atomic(Assembler& as, const Inst& inst);
// Calls `can_fault` before each of its accesses.
void emit_atomic_sequence(Assembler& as, const Inst& inst, const std::function<void()>& can_fault);

inline vx::MemOperand in_thread_state(size_t offset) {
  return vx::MemOperand(general(kStateReg, 8), static_cast<int64_t>(offset));
}

}  // namespace transom::aarch64
