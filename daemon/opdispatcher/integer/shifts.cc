// Shifts and rotations. A count of zero leaves the flags alone; overflow is defined only for a count of one.
#include <optional>

#include "daemon/opdispatcher/integer/integer.h"

namespace transom::opdispatcher {
namespace {

struct Shift {
  Shift(Dispatcher& dispatcher, const Operand& count)
      : d(dispatcher), size(d.operand(0).size), bits(8 * size), mask(size == 8 ? 63 : 31) {
    if (count.is_immediate()) known = count.value & mask;
    amount = known ? d.constant(*known) : d.read(count);
  }

  // The count, reduced as the processor does it.
  Value masked() { return d.bit_and(4, amount, d.constant(mask)); }
  Value bit(Value value, Value position) { return d.extract(d.shr(8, value, position), 0, 1); }
  Value bit_from_top(Value value) { return bit(value, d.sub(4, d.constant(bits), masked())); }
  Value bit_from_bottom(Value value) { return bit(value, d.sub(4, masked(), d.constant(1))); }

  template <typename Compute>
  void set_overflow(Compute compute) {
    if (known.value_or(1) == 1) return d.store_flag(ir::kOverflow, compute());
    d.undefine_flags(ir::kOverflow);
  }

  template <typename SetFlags>
  void finish(Value result, SetFlags set_flags) {
    if (known.value_or(0) != 0) {
      write_result(d, result);
      return set_flags();
    }
    d.write(0, result);
    if (known) return;
    const ir::BlockId moved = d.new_block();
    const ir::BlockId done = d.new_block();
    d.branch(masked(), moved, done);
    d.begin_block(moved);
    set_flags();
    d.jump(done);
    d.begin_join(done);
  }

  Dispatcher& d;
  unsigned size;
  unsigned bits;
  unsigned mask;
  std::optional<unsigned> known;
  Value amount;
};

void finish_shift(Dispatcher& d, Shift& shift, bool left, Value old, Value result) {
  shift.finish(result, [&] {
    set_logic_flags(d, shift.size, result);
    d.store_flag(ir::kCarry, left ? shift.bit_from_top(old) : shift.bit_from_bottom(old));
    shift.set_overflow([&] { return top_bit(d, d.bit_xor(8, old, result), shift.size); });
  });
}

template <Op op>
void plain_shift(Dispatcher& d) {
  Shift shift(d, d.operand(1));
  Value old = d.read(0);
  if (shift.size < 4 && op == Op::kShr) old = d.zero_extend(old, shift.size);
  if (shift.size < 4 && op == Op::kSar) old = d.sign_extend(old, shift.size, 4);
  finish_shift(d, shift, op == Op::kShl, old, d.emit(op, wide(shift.size), {old, shift.amount}));
}

template <bool left>
void double_shift(Dispatcher& d) {
  Shift shift(d, d.operand(2));
  const unsigned size = shift.size;
  const Value old = d.read(0);
  const Value high = left ? old : d.read(1);
  const Value low = left ? d.read(1) : old;
  Value result = old;
  if (size == 2) {
    const Value both = d.insert(low, high, 16, 16);
    result = left ? d.extract(d.shl(4, both, shift.amount), 16, 16) : d.shr(4, both, shift.amount);
  } else if (!shift.known) {
    // In two steps, so that a count of zero brings in nothing.
    const Op in = left ? Op::kShr : Op::kShl;
    const Value incoming =
        d.emit(in, size, {d.emit(in, size, {left ? low : high, d.constant(1)}), d.bit_not(4, shift.amount)});
    result = d.bit_or(size, d.emit(left ? Op::kShl : Op::kShr, size, {old, shift.amount}), incoming);
  } else if (*shift.known != 0) {
    result = d.emit(Op::kFunnel, size, {high, low}, left ? shift.bits - *shift.known : *shift.known);
  }
  finish_shift(d, shift, left, old, result);
}

void finish_rotation(Dispatcher& d, Shift& shift, Value old, Value result, Value carry) {
  shift.finish(result, [&] {
    d.store_flag(ir::kCarry, carry);
    shift.set_overflow([&] { return top_bit(d, d.bit_xor(8, old, result), shift.size); });
  });
}

template <bool left>
void rotate(Dispatcher& d) {
  Shift shift(d, d.operand(1));
  const Value old = d.read(0);
  if (shift.size == 2 && shift.known == 8) {
    const Value swapped = d.shr(4, d.emit(Op::kReverseBytes, 4, {old}), d.constant(16));
    return finish_rotation(d, shift, old, swapped, d.extract(swapped, left ? 0 : 15, 1));
  }
  Value repeated = old;
  for (unsigned bits = shift.bits; bits < 32; bits *= 2) repeated = d.insert(repeated, repeated, bits, bits);
  const Value result = d.emit(Op::kRor, wide(shift.size),
                              {repeated, left ? d.sub(4, d.constant(0), shift.amount) : shift.amount});
  finish_rotation(d, shift, old, result, d.extract(result, left ? 0 : shift.bits - 1, 1));
}

template <bool left>
void rotate_through_carry(Dispatcher& d) {
  Shift shift(d, d.operand(1));
  const Value old = d.read_unsigned(d.operand(0));
  const Value carry = d.test(Condition::kBelow);
  Value count = shift.masked();
  if (shift.size < 4) {
    const Value period = d.constant(shift.bits + 1);
    count = d.sub(4, count, d.mul(4, d.emit(Op::kDiv, 4, {count, period}), period));
  }
  const Value one = d.constant(1);
  const Value rest = d.sub(4, d.constant(shift.bits), count);
  const Value before = d.sub(4, count, one);
  const Value moved = left ? d.shl(8, old, count) : d.shr(8, old, count);
  const Value wrapped = left ? d.shr(8, d.shr(8, old, one), rest) : d.shl(8, d.shl(8, old, one), rest);
  const Value filled = d.emit(Op::kOr, 8, {d.bit_or(8, moved, wrapped), d.shl(8, carry, left ? before : rest)});
  const Value result = d.select(8, count, filled, old);
  finish_rotation(d, shift, old, result, d.select(4, count, shift.bit(old, left ? rest : before), carry));
}

// BMI2's forms, which leave the flags alone.
template <Op op>
void shift_without_flags(Dispatcher& d) {
  d.write(0, d.emit(op, d.operand(0).size, {d.read(1), d.read(2)}));
}

}  // namespace

void add_shift_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_SHL] = plain_shift<Op::kShl>;
  table[ZYDIS_MNEMONIC_SHR] = plain_shift<Op::kShr>;
  table[ZYDIS_MNEMONIC_SAR] = plain_shift<Op::kSar>;
  table[ZYDIS_MNEMONIC_SHLD] = double_shift<true>;
  table[ZYDIS_MNEMONIC_SHRD] = double_shift<false>;
  table[ZYDIS_MNEMONIC_ROL] = rotate<true>;
  table[ZYDIS_MNEMONIC_ROR] = rotate<false>;
  table[ZYDIS_MNEMONIC_RCL] = rotate_through_carry<true>;
  table[ZYDIS_MNEMONIC_RCR] = rotate_through_carry<false>;
  table[ZYDIS_MNEMONIC_SHLX] = shift_without_flags<Op::kShl>;
  table[ZYDIS_MNEMONIC_SHRX] = shift_without_flags<Op::kShr>;
  table[ZYDIS_MNEMONIC_SARX] = shift_without_flags<Op::kSar>;
  table[ZYDIS_MNEMONIC_RORX] = shift_without_flags<Op::kRor>;
}

}  // namespace transom::opdispatcher
