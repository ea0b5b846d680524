#include "backends/aarch64/vector/sve.h"

#include <bit>

#include "ir/vector.h"

namespace transom::aarch64 {
namespace {

constexpr int kAll = 0;  // the predicate of the low 128 bits

}  // namespace

void emit_all_lanes(Assembler& as, const Inst& /*inst*/) { as.ptrue(vx::PRegister(kAll).VnB(), vx::SVE_VL16); }

void emit_load_lanes(Assembler& as, const Inst& inst) {
  const vx::ZRegister result(number(inst.d));
  const vx::ZRegister indices(number(inst.m));
  const vx::Register base = general(inst.n, 8);
  const vx::PRegisterZ all = vx::PRegister(kAll).Zeroing();
  const unsigned shift = inst.amount != 0 ? std::countr_zero(inst.size) : 0;
  if (inst.size == 4)
    return as.ld1w(result.VnS(), all, vx::SVEMemOperand(base, indices.VnS(), vx::SXTW, shift));
  as.ld1d(result.VnD(), all,
          shift != 0 ? vx::SVEMemOperand(base, indices.VnD(), vx::LSL, shift)
                     : vx::SVEMemOperand(base, indices.VnD()));
}

void emit_find_in_set(Assembler& as, const Inst& inst) {
  constexpr uint32_t kMatch = 0x4520'8000;  // vixl lacks SVE2
  constexpr uint32_t kNoMatch = 1 << 4;
  const auto search = ir::SetSearch(inst.amount);
  constexpr Reg kWork = vector(abi::kVectorScratch0);
  const vx::PRegister all(kAll);
  const vx::PRegister valid(1);
  const vx::PRegister found(2);
  const auto bytes_of = [](Reg reg) { return vx::ZRegister(number(reg)).VnB(); };
  const auto find_valid = [&](Reg string) {
    as.cmpeq(valid.VnB(), all.Zeroing(), bytes_of(string), 0);
    as.brkb(valid.VnB(), all.Zeroing(), valid.VnB());
  };
  emit_all_lanes(as, inst);
  // Zeros fill the rest of the set, and no valid byte matches them.
  find_valid(inst.m);
  as.dup(bytes_of(kWork), 0);
  as.sel(bytes_of(kWork), valid, bytes_of(inst.m), bytes_of(kWork));
  find_valid(inst.n);
  as.dci(kMatch | number(kWork) << 16 | valid.GetCode() << 10 | number(inst.n) << 5 |
         (search == ir::SetSearch::kOther ? kNoMatch : 0) | found.GetCode());
  if (search == ir::SetSearch::kOtherOrEnd) as.eor(found.VnB(), all.Zeroing(), found.VnB(), all.VnB());
  as.brkb(found.VnB(), all.Zeroing(), found.VnB());
  as.cntp(general(inst.d, 8), all, found.VnB());
}

}  // namespace transom::aarch64
