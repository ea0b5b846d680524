// The bit operations that AArch64 has no single instruction for. None of them touches NZCV.
#include <cstddef>

#include "backends/aarch64/emit_forms.h"
#include "loader/abi/thread_state.h"

namespace transom::aarch64 {
namespace {

// Runs `step` until x16 is zero, with x30 free as a third scratch register.
template <typename Step>
void while_x16(Assembler& as, Step step) {
  const vx::MemOperand link = in_thread_state(offsetof(abi::ThreadState, saved_link));
  as.str(vx::x30, link);
  step(true);
  const uint32_t skip = as.offset();
  as.cbz(vx::x16, int64_t{0});
  step(false);
  as.cbnz(vx::x16, (int64_t{skip} + 4 - as.offset()) / 4);
  as.link(skip, as.offset());
  as.ldr(vx::x30, link);
}

}  // namespace

void emit_count_ones(Assembler& as, const Inst& inst) {
  const Reg work = vector(abi::kVectorScratch0);
  as.fmov(scalar(work, inst.size), general(inst.n, inst.size));
  as.cnt(lanes(work, 1, true), lanes(work, 1, true));
  as.addv(scalar(work, 1), lanes(work, 1, true));
  as.fmov(general(inst.d, 4), scalar(work, 4));
}

// vixl lacks SVE2. NEON's registers are the low parts of SVE's.
void emit_deposit_or_gather(Assembler& as, const Inst& inst) {
  constexpr uint32_t kBdep = 0x45c0'b400;
  constexpr uint32_t kBext = 0x45c0'b000;
  constexpr unsigned kBits = abi::kVectorScratch0;
  constexpr unsigned kMask = abi::kVectorScratch1;
  as.fmov(scalar(vector(kBits), 8), general(inst.n, 8));
  as.fmov(scalar(vector(kMask), 8), general(inst.m, 8));
  as.dci((inst.opcode == Opcode::kDeposit ? kBdep : kBext) | kMask << 16 | kBits << 5 | kBits);
  as.fmov(general(inst.d, 8), scalar(vector(kBits), 8));
}

void emit_crc32c(Assembler& as, const Inst& inst) {
  const vx::Register result = general(inst.d, 4);
  const vx::Register crc = general(inst.n, 4);
  const vx::Register data = general(inst.m, inst.size);
  if (as.target.has(abi::FeatureLevel::kCrypto)) {
    if (inst.size <= 2) return inst.size == 1 ? as.crc32cb(result, crc, data) : as.crc32ch(result, crc, data);
    return inst.size == 4 ? as.crc32cw(result, crc, data) : as.crc32cx(result, crc, data);
  }
  constexpr uint64_t kPolynomial = 0x82f63b78;
  while_x16(as, [&](bool is_setup) {
    if (is_setup) {
      as.ubfx(vx::x17, general(inst.m, 8), 0, 8 * inst.size);
      as.mov(vx::w16, crc);
      as.eor(vx::x17, vx::x17, vx::x16);
      as.move(gpr(abi::kHostReturnRegister), kPolynomial);
      return as.movz(vx::x16, uint64_t{8} * inst.size);
    }
    as.sbfx(result, vx::w17, 0, 1);
    as.and_(result, result, vx::w30);
    as.eor(vx::x17, result.X(), vx::Operand(vx::x17, vx::LSR, 1));
    as.sub(vx::x16, vx::x16, 1);
  });
  as.mov(result, vx::w17);
}

}  // namespace transom::aarch64
