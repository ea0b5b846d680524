// Addition, subtraction, comparison and the bitwise operations.
#include "daemon/opdispatcher/integer/integer.h"

namespace transom::opdispatcher {
namespace {

using ir::AtomicOp;

Value negated(Dispatcher& d, Value value) { return d.sub(8, d.constant(0), value); }

void add_or_subtract(Dispatcher& d, Op op, Value b, ir::FlagMask mask) {
  const unsigned size = d.operand(0).size;
  modify(
      d, AtomicOp::kAdd, [&] { return op == Op::kAdd ? b : negated(d, b); },
      [&](Value a) { return d.emit(op, wide(size), {a, b}); },
      [&](Value a, Value result) {
        d.store_flags(mask, d.emit(op == Op::kAdd ? Op::kAddFlags : Op::kSubFlags, size, {a, b, result}));
      });
}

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

void add(Dispatcher& d) {
  const Value b = d.read(1);
  if (!frees_frame(d)) return add_or_subtract(d, Op::kAdd, b, ir::kAllFlags);
  const Value a = d.read(0);
  const Value top = d.add(8, a, b);
  commit(d, top, [&] {
    set_logic_flags(d, 8, top);
    set_parity_and_adjust(d, top, d.bit_xor(8, a, d.constant(d.operand(1).value & 16)));
  });
}

// `xor r, r` and `sub r, r`.
void clear(Dispatcher& d) {
  const Value zero = d.constant(0);
  commit(d, zero, [&] {
    const bool defines_adjust = d.instruction().mnemonic == ZYDIS_MNEMONIC_SUB;
    d.store_flags(ir::kAllFlags,
                  defines_adjust ? d.emit(Op::kSubFlags, 4, {zero, zero}) : d.emit(Op::kLogicFlags, 4, {zero}));
  });
}

void sub(Dispatcher& d) {
  if (d.operand(0).is_same_register(d.operand(1))) return clear(d);
  add_or_subtract(d, Op::kSub, d.read(1), ir::kAllFlags);
}

template <Op op>
void step(Dispatcher& d) {
  add_or_subtract(d, op, d.constant(1), ir::kAllFlags & ~ir::kCarry);
}

// The host has no narrow add-with-carry, so these flags come from the bits of a wider sum.
void set_narrow_carry_flags(Dispatcher& d, Op op, unsigned size, Value a, Value b, Value carry) {
  a = d.zero_extend(a, size);
  b = d.zero_extend(b, size);
  const Op plain = op == Op::kAddCarry ? Op::kAdd : Op::kSub;
  const Value result = d.emit(plain, 4, {d.emit(plain, 4, {a, b}), carry});
  const Value operands = d.bit_xor(4, a, b);
  const Value carries = d.bit_xor(4, operands, result);  // into each bit
  set_logic_flags(d, size, result);
  set_parity_and_adjust(d, result, operands);
  d.store_flag(ir::kCarry, d.extract(carries, 8 * size, 1));
  d.store_flag(ir::kOverflow, top_bit(d, d.bit_xor(4, carries, d.shr(4, carries, d.constant(1))), size));
}

template <Op op>
void with_carry(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value b = d.read(1);
  const Value carry = d.test(Condition::kBelow);
  modify(
      d, AtomicOp::kAdd,
      [&] { return op == Op::kAddCarry ? d.add(8, b, carry) : negated(d, d.add(8, b, carry)); },
      [&](Value a) { return d.emit(op, wide(size), {a, b, carry}); },
      [&](Value a, Value result) {
        if (size < 4) return set_narrow_carry_flags(d, op, size, a, b, carry);
        d.store_flags(ir::kAllFlags, d.emit(Op::kCarryFlags, size, {result}));
      });
}

// adcx and adox, which carry through one flag and leave the others.
template <Condition carries>
void add_through_flag(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value sum = d.emit(Op::kAddCarry, size, {d.read(0), d.read(1), d.test(carries)});
  commit(d, sum, [&] {
    const Value flags = d.emit(Op::kCarryFlags, size, {sum});
    if (carries == Condition::kBelow) return d.store_flags(ir::kCarry, flags);
    d.store_flag(ir::kOverflow, d.test(Condition::kBelow, flags));
  });
}

void neg(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value zero = d.constant(0);
  modify(
      d, AtomicOp::kNegate, [&] { return zero; }, [&](Value a) { return d.sub(wide(size), zero, a); },
      [&](Value a, Value result) {
        d.store_flags(ir::kAllFlags, d.emit(Op::kSubFlags, size, {zero, a, result}));
      });
}

void cmp(Dispatcher& d) {
  d.store_flags(ir::kAllFlags, d.emit(Op::kSubFlags, d.operand(0).size, {d.read(0), d.read(1)}));
}

void test(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value a = d.read(0);
  if (d.operand(0).is_same_register(d.operand(1))) return set_logic_flags(d, size, a);
  const Value b =
      d.operand(1).is_immediate() ? d.constant(d.operand(1).value & ir::low_bits(8 * size)) : d.read(1);
  set_logic_flags(d, size, d.bit_and(wide(size), a, b));
}

// An immediate applied to part of a register is one operation on all of it.
void bitwise_in_place(Dispatcher& d, Op op) {
  const Operand& destination = d.operand(0);
  const unsigned shift = destination.kind == OperandKind::kHighByte ? 8 : 0;
  const uint64_t field = ir::low_bits(8 * destination.size) << shift;
  const uint64_t mask =
      (static_cast<uint64_t>(d.operand(1).value) << shift & field) | (op == Op::kAnd ? ~field : 0);
  const Value whole = d.emit(op, 8, {d.gpr(destination.number), d.constant(mask)});
  d.set_gpr(destination.number, 8, whole);
  if (d.needs_flags()) set_logic_flags(d, destination.size, shift == 0 ? whole : d.extract(whole, shift, 8));
}

template <Op op, AtomicOp atomic>
void bitwise(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  if (op == Op::kXor && d.operand(0).is_same_register(d.operand(1))) return clear(d);
  if (size < 4 && !d.operand(0).is_memory() && d.operand(1).is_immediate()) return bitwise_in_place(d, op);
  const Value b = d.read(1);
  modify(
      d, atomic, [&] { return b; }, [&](Value a) { return d.emit(op, wide(size), {a, b}); },
      [&](Value, Value result) { set_logic_flags(d, size, result); });
}

void complement(Dispatcher& d) {
  modify(
      d, AtomicOp::kXor, [&] { return d.constant(~uint64_t{0}); },
      [&](Value a) { return d.bit_not(wide(d.operand(0).size), a); }, [](Value, Value) {});
}

}  // namespace

void add_arithmetic_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_ADD] = add;
  table[ZYDIS_MNEMONIC_SUB] = sub;
  table[ZYDIS_MNEMONIC_INC] = step<Op::kAdd>;
  table[ZYDIS_MNEMONIC_DEC] = step<Op::kSub>;
  table[ZYDIS_MNEMONIC_ADC] = with_carry<Op::kAddCarry>;
  table[ZYDIS_MNEMONIC_SBB] = with_carry<Op::kSubBorrow>;
  table[ZYDIS_MNEMONIC_ADCX] = add_through_flag<Condition::kBelow>;
  table[ZYDIS_MNEMONIC_ADOX] = add_through_flag<Condition::kOverflow>;
  table[ZYDIS_MNEMONIC_NEG] = neg;
  table[ZYDIS_MNEMONIC_CMP] = cmp;
  table[ZYDIS_MNEMONIC_TEST] = test;
  table[ZYDIS_MNEMONIC_AND] = bitwise<Op::kAnd, AtomicOp::kAnd>;
  table[ZYDIS_MNEMONIC_OR] = bitwise<Op::kOr, AtomicOp::kOr>;
  table[ZYDIS_MNEMONIC_XOR] = bitwise<Op::kXor, AtomicOp::kXor>;
  table[ZYDIS_MNEMONIC_NOT] = complement;
}

}  // namespace transom::opdispatcher
