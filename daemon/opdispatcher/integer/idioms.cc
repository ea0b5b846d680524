// Peepholes on guest instructions. Each gives the same results as the instruction's own handler, in better
// code. They are not IR passes because they need the guest's operands or its next instructions, or because
// later handlers look at the constant that they store.
#include "daemon/opdispatcher/integer/integer.h"

namespace transom::opdispatcher {
namespace {

// An epilogue's `add rsp` leaves flags that its `ret` must pass on. A pop soon reads from the new top
// of the stack, so unless that faults the sum is a user address beyond page zero: it neither carried nor
// overflowed.
bool frees_frame(const Dispatcher& d) {
  if (!d.operand(0).is_gpr(abi::kRsp) || d.operand(0).size != 8 || !d.operand(1).is_immediate() ||
      d.operand(1).value <= 0 || d.operand(1).value > 4096) {
    return false;
  }
  for (const frontend::Instruction& next : d.following()) {
    if (next.mnemonic == ZYDIS_MNEMONIC_POP || next.mnemonic == ZYDIS_MNEMONIC_RET) return true;
    const bool moves = next.mnemonic == ZYDIS_MNEMONIC_MOV || next.mnemonic == ZYDIS_MNEMONIC_LEA ||
                       next.mnemonic == ZYDIS_MNEMONIC_MOVZX || next.mnemonic == ZYDIS_MNEMONIC_MOVSXD ||
                       next.mnemonic == ZYDIS_MNEMONIC_MOVAPD;
    if (!moves || next.operands[0].is_gpr(abi::kRsp)) break;
  }
  return false;
}

void free_frame(Dispatcher& d) {
  const Value size = d.read(1);
  const Value old = d.read(0);
  const Value top = d.add(8, old, size);
  write_result(d, top);
  set_logic_flags(d, 8, top);
  set_parity_and_adjust(d, top, d.bit_xor(8, old, d.constant(d.operand(1).value & 16)));
}

// See frontend::GuestFunction::instructions.
void take_own_address(Dispatcher& d) {
  const Value next = d.guest_address(d.instruction().next());
  if (d.operand(0).kind == OperandKind::kNone) return d.push(4, next);
  d.store_on_stack(4, d.gpr(abi::kRsp), -4, next);
  d.set_gpr(d.operand(0).number, 8, next);
}

// `xor r, r` and `sub r, r`, which do not depend on the register.
void clear(Dispatcher& d) {
  const Value zero = d.constant(0);
  write_result(d, zero);
  if (d.instruction().mnemonic == ZYDIS_MNEMONIC_XOR) return set_logic_flags(d, 4, zero);
  d.store_flags(ir::kAllFlags, d.emit(Op::kSubFlags, 4, {zero, zero}));
}

// An immediate applied to part of a register is one operation on all of it.
template <Op op>
void bitwise_in_place(Dispatcher& d) {
  const Operand& destination = d.operand(0);
  const unsigned shift = destination.kind == OperandKind::kHighByte ? 8 : 0;
  const uint64_t field = ir::low_bits(8 * destination.size) << shift;
  const uint64_t mask =
      (static_cast<uint64_t>(d.operand(1).value) << shift & field) | (op == Op::kAnd ? ~field : 0);
  const Value whole = d.emit(op, 8, {d.gpr(destination.number), d.constant(mask)});
  d.set_gpr(destination.number, 8, whole);
  set_logic_flags(d, destination.size, shift == 0 ? whole : d.extract(whole, shift, 8));
}

}  // namespace

Handler idiom_for(const Dispatcher& d) {
  const auto is_reflexive = [&] { return d.operand(0).is_same_register(d.operand(1)); };
  const auto masks_part = [&] {
    return d.operand(0).size < 4 && !d.operand(0).is_memory() && d.operand(1).is_immediate();
  };
  switch (d.instruction().mnemonic) {
    case ZYDIS_MNEMONIC_ADD: return frees_frame(d) ? free_frame : nullptr;
    case ZYDIS_MNEMONIC_CALL: return d.instruction().flow == frontend::Flow::kNext ? take_own_address : nullptr;
    case ZYDIS_MNEMONIC_SUB: return is_reflexive() ? clear : nullptr;
    case ZYDIS_MNEMONIC_AND: return masks_part() ? bitwise_in_place<Op::kAnd> : nullptr;
    case ZYDIS_MNEMONIC_OR: return masks_part() ? bitwise_in_place<Op::kOr> : nullptr;
    case ZYDIS_MNEMONIC_XOR:
      if (is_reflexive()) return clear;
      return masks_part() ? bitwise_in_place<Op::kXor> : nullptr;
    default: return nullptr;
  }
}

}  // namespace transom::opdispatcher
