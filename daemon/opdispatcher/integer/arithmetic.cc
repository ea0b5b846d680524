// Addition, subtraction, comparison and the bitwise operations.
#include "daemon/opdispatcher/integer/integer.h"

namespace transom::opdispatcher {
namespace {

using ir::AtomicOp;

Value negated(Dispatcher& d, Value value) { return d.sub(8, d.constant(0), value); }

void add_to_destination(Dispatcher& d, Value b, ir::FlagMask flags) {
  const unsigned size = d.operand(0).size;
  const Value a = read_destination(d, AtomicOp::kAdd, b);
  const Value sum = d.add(wide(size), a, b);
  write_result(d, sum);
  d.store_flags(flags, d.emit(Op::kAddFlags, size, {a, b, sum}));
}

void subtract_from_destination(Dispatcher& d, Value b, ir::FlagMask flags) {
  const unsigned size = d.operand(0).size;
  const Value a = is_atomic(d) ? atomic_update(d, AtomicOp::kAdd, negated(d, b)) : d.read(0);
  const Value difference = d.sub(wide(size), a, b);
  write_result(d, difference);
  d.store_flags(flags, d.emit(Op::kSubFlags, size, {a, b, difference}));
}

constexpr ir::FlagMask kAllButCarry = ir::kAllFlags & ~ir::kCarry;

void add(Dispatcher& d) { add_to_destination(d, d.read(1), ir::kAllFlags); }
void sub(Dispatcher& d) { subtract_from_destination(d, d.read(1), ir::kAllFlags); }
void inc(Dispatcher& d) { add_to_destination(d, d.constant(1), kAllButCarry); }
void dec(Dispatcher& d) { subtract_from_destination(d, d.constant(1), kAllButCarry); }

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
  const auto change = [&] { return op == Op::kAddCarry ? d.add(8, b, carry) : negated(d, d.add(8, b, carry)); };
  const Value a = is_atomic(d) ? atomic_update(d, AtomicOp::kAdd, change()) : d.read(0);
  const Value result = d.emit(op, wide(size), {a, b, carry});
  write_result(d, result);
  if (size < 4) return set_narrow_carry_flags(d, op, size, a, b, carry);
  d.store_flags(ir::kAllFlags, d.emit(Op::kCarryFlags, size, {result}));
}

// adcx and adox, which carry through one flag and leave the others.
template <Condition carries>
void add_through_flag(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value sum = d.emit(Op::kAddCarry, size, {d.read(0), d.read(1), d.test(carries)});
  write_result(d, sum);
  const Value flags = d.emit(Op::kCarryFlags, size, {sum});
  if (carries == Condition::kBelow) return d.store_flags(ir::kCarry, flags);
  d.store_flag(ir::kOverflow, d.test(Condition::kBelow, flags));
}

void neg(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value zero = d.constant(0);
  const Value a = read_destination(d, AtomicOp::kNegate, zero);
  const Value result = d.sub(wide(size), zero, a);
  write_result(d, result);
  d.store_flags(ir::kAllFlags, d.emit(Op::kSubFlags, size, {zero, a, result}));
}

void cmp(Dispatcher& d) {
  d.store_flags(ir::kAllFlags, d.emit(Op::kSubFlags, d.operand(0).size, {d.read(0), d.read(1)}));
}

void test(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value a = d.read(0);
  const Value b =
      d.operand(1).is_immediate() ? d.constant(d.operand(1).value & ir::low_bits(8 * size)) : d.read(1);
  set_logic_flags(d, size, d.bit_and(wide(size), a, b));
}

template <Op op, AtomicOp atomic>
void bitwise(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value b = d.read(1);
  const Value a = read_destination(d, atomic, b);
  const Value result = d.emit(op, wide(size), {a, b});
  write_result(d, result);
  set_logic_flags(d, size, result);
}

void complement(Dispatcher& d) {
  const Value ones = d.constant(~uint64_t{0});
  const Value a = read_destination(d, AtomicOp::kXor, ones);
  write_result(d, d.bit_xor(wide(d.operand(0).size), a, ones));
}

}  // namespace

void add_arithmetic_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_ADD] = add;
  table[ZYDIS_MNEMONIC_SUB] = sub;
  table[ZYDIS_MNEMONIC_INC] = inc;
  table[ZYDIS_MNEMONIC_DEC] = dec;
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
