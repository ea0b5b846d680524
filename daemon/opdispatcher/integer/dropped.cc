// The instructions that 64-bit mode dropped, but for those on segments.
#include "daemon/opdispatcher/integer/integer.h"

namespace transom::opdispatcher {
namespace {

using abi::kRax;
using abi::kRsp;

constexpr unsigned kRegisterCount = 8;

void push_all(Dispatcher& d) {
  const int64_t size = d.instruction().operand_size;
  const Value top = d.gpr(kRsp);
  for (unsigned number = 0; number < kRegisterCount; ++number)
    d.store_on_stack(size, top, -size * (number + 1), d.gpr(number));
  d.set_stack_pointer(top, -size * kRegisterCount);
}

void pop_all(Dispatcher& d) {
  const int64_t size = d.instruction().operand_size;
  const Value top = d.gpr(kRsp);
  std::array<Value, kRegisterCount> values = {};
  for (unsigned number = kRegisterCount; number-- != 0;)
    values[number] = d.load_from_stack(size, top, size * (kRegisterCount - 1 - number));
  for (unsigned number = 0; number < kRegisterCount; ++number) {
    if (number != kRsp) d.set_gpr(number, size, values[number]);
  }
  d.set_stack_pointer(top, size * kRegisterCount);
}

Value low_byte(Dispatcher& d) { return d.zero_extend(d.gpr(kRax), 1); }

// 1 if the number is above the limit, or the flag is set.
Value has_spilled(Dispatcher& d, Value number, uint64_t limit, Condition flag) {
  const Value is_above = d.compare(Condition::kAbove, 4, number, d.constant(limit));
  return d.bit_or(4, is_above, d.test(flag));
}

Value low_digit_has_spilled(Dispatcher& d) {
  return has_spilled(d, d.extract(d.gpr(kRax), 0, 4), 9, Condition::kAdjust);
}

void set_decimal_flags(Dispatcher& d, Value result, Value carry, Value adjust) {
  set_logic_flags(d, 1, result);
  set_parity_and_adjust(d, result, d.bit_xor(4, result, d.shl(4, adjust, d.constant(4))));
  d.store_flag(ir::kCarry, carry);
}

// daa and das, after the op on two packed digits.
template <Op op>
void adjust_packed(Dispatcher& d) {
  const Value before = low_byte(d);
  const Value low = low_digit_has_spilled(d);
  const Value high = has_spilled(d, before, 0x99, Condition::kBelow);
  const Value first = d.emit(op, 4, {before, d.mul(4, low, d.constant(6))});
  const Value result = d.emit(op, 4, {first, d.mul(4, high, d.constant(0x60))});
  set_decimal_flags(d, result, d.bit_or(4, high, d.extract(first, 8, 1)), low);
  d.set_gpr(kRax, 1, result);
}

// aaa and aas, after the op on one digit.
template <Op op>
void adjust_unpacked(Dispatcher& d) {
  const Value spilled = low_digit_has_spilled(d);
  const Value carried = d.emit(op, 4, {d.gpr(kRax), d.mul(4, spilled, d.constant(0x106))});
  const Value result = d.bit_and(4, carried, d.constant(0xff0f));
  set_decimal_flags(d, result, spilled, spilled);
  d.set_gpr(kRax, 2, result);
}

Value radix_of(Dispatcher& d) { return d.constant(d.operand(0).value & 0xff); }

void split_digits(Dispatcher& d) {
  if ((d.operand(0).value & 0xff) == 0) return d.trap(abi::Trap::kDivideError);
  const Value number = low_byte(d);
  const Value high = d.emit(Op::kDiv, 4, {number, radix_of(d)});
  const Value low = d.sub(4, number, d.mul(4, high, radix_of(d)));
  set_logic_flags(d, 1, low);
  d.set_gpr(kRax, 2, d.insert(low, high, 8, 8));
}

void join_digits(Dispatcher& d) {
  const Value both = d.gpr(kRax);
  const Value number = d.zero_extend(d.add(4, both, d.mul(4, d.extract(both, 8, 8), radix_of(d))), 1);
  set_logic_flags(d, 1, number);
  d.set_gpr(kRax, 2, number);
}

void spread_carry(Dispatcher& d) { d.set_gpr(kRax, 1, d.sub(4, d.constant(0), d.test(Condition::kBelow))); }

void check_bounds(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value address = d.address_of(d.operand(1));
  const Value is_low =
      d.test(Condition::kLess, d.emit(Op::kSubFlags, size, {d.read(0), d.load(size, address)}));
  const Value greatest = d.load(size, d.offset(address, size));
  d.trap_if(d.bit_or(4, is_low, d.compare(Condition::kGreater, size, d.read(0), greatest)),
            abi::Trap::kOutOfBounds);
}

void trap_on_overflow(Dispatcher& d) {
  note_length(d);
  d.trap_if(d.test(Condition::kOverflow), abi::Trap::kOverflow);
}

void adjust_privilege(Dispatcher& d) {
  const Value selector = d.read(0);
  const Value wanted = d.extract(d.read(1), 0, 2);
  const Value rises = d.compare(Condition::kBelow, 4, d.extract(selector, 0, 2), wanted);
  write_result(d, d.select(4, rises, d.insert(selector, wanted, 0, 2), selector));
  d.store_flag(ir::kZero, rises);
}

}  // namespace

void add_dropped_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_PUSHA] = table[ZYDIS_MNEMONIC_PUSHAD] = push_all;
  table[ZYDIS_MNEMONIC_POPA] = table[ZYDIS_MNEMONIC_POPAD] = pop_all;
  table[ZYDIS_MNEMONIC_DAA] = adjust_packed<Op::kAdd>;
  table[ZYDIS_MNEMONIC_DAS] = adjust_packed<Op::kSub>;
  table[ZYDIS_MNEMONIC_AAA] = adjust_unpacked<Op::kAdd>;
  table[ZYDIS_MNEMONIC_AAS] = adjust_unpacked<Op::kSub>;
  table[ZYDIS_MNEMONIC_AAM] = split_digits;
  table[ZYDIS_MNEMONIC_AAD] = join_digits;
  table[ZYDIS_MNEMONIC_SALC] = spread_carry;
  table[ZYDIS_MNEMONIC_BOUND] = check_bounds;
  table[ZYDIS_MNEMONIC_INTO] = trap_on_overflow;
  table[ZYDIS_MNEMONIC_ARPL] = adjust_privilege;
}

}  // namespace transom::opdispatcher
