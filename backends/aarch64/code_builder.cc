#include "backends/aarch64/code_builder.h"

#include <cstdlib>

#include "backends/aarch64/immediates.h"

namespace transom::aarch64 {

using enum Opcode;

void CodeBuilder::begin(Function& out, const Target& target) {
  out_ = &out;
  target_ = target;
  out.instructions.clear();
  out.literals.clear();
  literals_.clear();
  out.register_limit = kFirstVirtual;
}

Reg CodeBuilder::not_zero_register(Reg reg) {
  return reg == kZeroReg ? emit({.opcode = kMoveImmediate, .d = new_gpr()}) : reg;
}

Reg CodeBuilder::cached(Inst inst) {
  const uint64_t key = inst.amount != 0 ? ~uint64_t{inst.amount} : inst.imm;
  for (const CachedConstant& entry : constants) {
    if (entry.key == key && entry.opcode == inst.opcode && entry.base == inst.n) return entry.reg;
  }
  for (size_t i = constants.size() - 1; i > 0; --i) constants[i] = constants[i - 1];
  inst.d = new_gpr();
  constants[0] = {key, inst.opcode, inst.n, emit(inst)};
  return constants[0].reg;
}

Reg CodeBuilder::constant(uint64_t number) {
  if (number == 0) return kZeroReg;
  // Code without `adrp` names many addresses close together, and most take three instructions.
  if (number >> 32 != 0 && is_long_constant(number)) {
    for (const CachedConstant& entry : constants) {
      if (entry.opcode == kMoveImmediate && number - entry.key + 0xfff < 0x1fff)
        return moved_base(entry.reg, static_cast<int64_t>(number - entry.key));
    }
  }
  return cached({.opcode = kMoveImmediate, .imm = static_cast<int64_t>(number)});
}

Reg CodeBuilder::moved_base(Reg base, int64_t distance) {
  return distance == 0 ? base
                       : cached({.opcode = distance < 0 ? kSub : kAdd, .n = base, .imm = std::abs(distance)});
}

Reg CodeBuilder::page_of(uint64_t address) {
  return cached({.opcode = kAdrp, .imm = static_cast<int64_t>(address & ~uint64_t{0xfff})});
}

void CodeBuilder::set_immediate(Inst& inst, uint64_t number) {
  const auto value = static_cast<uint64_t>(ir::sign_extend(number, 8 * inst.size));
  const bool negated = !is_arithmetic_immediate(value);
  if (inst.n == kZeroReg || (negated && !is_arithmetic_immediate(-value))) {
    inst.m = constant(number & ir::low_bits(8 * inst.size));
    return;
  }
  // Adding a negative number and subtracting its negation set the same flags.
  if (negated)
    inst.opcode = inst.opcode == kAdd    ? kSub
                  : inst.opcode == kSub  ? kAdd
                  : inst.opcode == kAdds ? kSubs
                                         : kAdds;
  inst.imm = static_cast<int64_t>(negated ? -value : value);
}

Reg CodeBuilder::add_immediate(Reg base, int64_t number, unsigned size) {
  if (number == 0 && size == 8) return base;
  const uint64_t magnitude = number < 0 ? -static_cast<uint64_t>(number) : number;
  if (magnitude < (1 << 24) && !is_arithmetic_immediate(magnitude)) {
    base = add_immediate(base, number - number % 0x1000, size);
    number %= 0x1000;
  }
  Inst inst = {.opcode = kAdd, .size = static_cast<uint8_t>(size), .n = base};
  set_immediate(inst, number);
  inst.d = new_gpr();
  return emit(inst);
}

size_t CodeBuilder::literal(ir::Halves halves) {
  const auto [found, is_new] = literals_.try_emplace(halves, out_->literals.size());
  if (is_new) out_->literals.push_back(halves);
  return found->second;
}

Reg CodeBuilder::set_if(Cond cond, Reg into) {
  return emit({.opcode = kCsinc,
               .size = 4,
               .cond = invert(cond),
               .d = into == kNoReg ? new_gpr() : into,
               .n = kZeroReg,
               .m = kZeroReg});
}

}  // namespace transom::aarch64
