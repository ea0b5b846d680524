// Testing, counting and moving bits: the bt family, the scans, BMI1, BMI2 and crc32.
#include <bit>

#include "daemon/opdispatcher/integer/integer.h"
#include "daemon/opdispatcher/two_ways.h"

namespace transom::opdispatcher {
namespace {

enum class BitAction : uint8_t { kTest, kSet, kReset, kComplement };

// A register's bit number reaches beyond the memory operand, in either direction.
Value address_of_bit(Dispatcher& d, unsigned size) {
  if (d.operand(1).is_immediate()) return d.address_of(d.operand(0));
  const Value word = d.sar(8, d.read_signed(d.operand(1)), d.constant(std::countr_zero(8 * size)));
  const Value distance = d.shl(8, word, d.constant(std::countr_zero(size)));
  return d.linear_address(d.add(8, d.effective_address(d.operand(0)), distance));
}

template <BitAction action>
void bit_test(Dispatcher& d) {
  constexpr Op kOp = action == BitAction::kSet ? Op::kOr : action == BitAction::kReset ? Op::kAnd : Op::kXor;
  constexpr auto kAtomic = kOp == Op::kOr    ? ir::AtomicOp::kOr
                           : kOp == Op::kAnd ? ir::AtomicOp::kAnd
                                             : ir::AtomicOp::kXor;
  const unsigned size = d.operand(0).size;
  const bool in_memory = d.operand(0).is_memory();
  const Value address = in_memory ? address_of_bit(d, size) : ir::kNoValue;
  const Value position = size == 2 ? d.bit_and(4, d.read(1), d.constant(15)) : d.read(1);
  Value mask = d.shl(wide(size), d.constant(1), position);
  if (action == BitAction::kReset) mask = d.bit_not(wide(size), mask);

  const bool atomic = needs_atomic(d, d.instruction().lock);
  const Value old = atomic      ? d.emit(Op::kAtomic, size, {address, mask}, 0, static_cast<uint64_t>(kAtomic))
                    : in_memory ? d.load(size, address)
                                : d.read(0);
  const Value result = d.emit(kOp, wide(size), {old, mask});
  if (action != BitAction::kTest && in_memory && !atomic) d.store(size, address, result);
  d.undefine_flags(ir::kAllFlags & ~ir::kZero);
  d.store_flag(ir::kCarry, d.extract(d.shr(wide(size), old, position), 0, 1));
  if (action != BitAction::kTest && !in_memory) d.write(0, result);
}

Value trailing_zeros(Dispatcher& d, unsigned size, Value value) {
  if (size == 2) value = d.bit_or(4, value, d.constant(0x10000));
  return d.emit(Op::kLeadingZeros, wide(size), {d.emit(Op::kReverseBits, wide(size), {value})});
}

// With no bit set, processors leave the whole destination as it was.
template <bool forward>
void bit_scan(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value source = size == 2 ? d.read_unsigned(d.operand(1)) : d.read(1);
  const Value position =
      forward ? trailing_zeros(d, wide(size), source)
              : d.bit_xor(4, d.emit(Op::kLeadingZeros, wide(size), {source}), d.constant(8 * wide(size) - 1));
  const Value flags = d.emit(Op::kLogicFlags, wide(size), {source});
  d.store_flags(ir::kAllFlags, flags);
  const Value result = d.emit(Op::kSelect, 8, {d.test(Condition::kEqual, flags), d.read(0), position});
  d.set_gpr(d.operand(0).number, size == 2 ? 2 : 8, result);
}

template <bool trailing>
void count_zeros(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value source = size == 2 ? d.read_unsigned(d.operand(1)) : d.read(1);
  Value count = trailing ? trailing_zeros(d, size, source) : d.emit(Op::kLeadingZeros, wide(size), {source});
  if (!trailing && size == 2) count = d.sub(4, count, d.constant(16));
  write_result(d, count);
  d.undefine_flags(ir::kAllFlags);
  d.store_flags(ir::kZero, d.emit(Op::kLogicFlags, 4, {count}));
  d.store_flag(ir::kCarry, d.extract(count, std::countr_zero(8 * size), 1));
}

void popcnt(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value count =
      d.emit(Op::kCountOnes, wide(size), {size == 2 ? d.read_unsigned(d.operand(1)) : d.read(1)});
  write_result(d, count);
  set_logic_flags(d, 4, count);
  set_parity_and_adjust(d, d.constant(1), d.constant(1));
}

// BMI's flags: sign and zero of the result, no overflow, a carry of the instruction's own, and the rest
// undefined.
template <typename Carry>
void finish_bmi(Dispatcher& d, Value result, Carry carry) {
  write_result(d, result);
  set_logic_flags(d, d.operand(0).size, result);
  d.undefine_flags(ir::kParity | ir::kAdjust);
  const Value bit = carry();
  if (bit != ir::kNoValue) d.store_flag(ir::kCarry, bit);
}

Value no_carry() { return ir::kNoValue; }

void andn(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  finish_bmi(d, d.emit(Op::kAnd, size, {d.read(2), d.bit_not(size, d.read(1))}), no_carry);
}

// blsr, blsmsk and blsi: the source combined with its predecessor, or with its negation.
template <Op op, bool negation>
void lowest_set_bit(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value source = d.read(1);
  const Value other = negation ? d.sub(size, d.constant(0), source) : d.sub(size, source, d.constant(1));
  finish_bmi(d, d.emit(op, size, {source, other}), [&] {
    return d.compare(negation ? Condition::kNotEqual : Condition::kEqual, size, source, d.constant(0));
  });
}

Value is_beyond(Dispatcher& d, unsigned size, Value byte) {
  return d.bit_and(4, byte, d.constant(0x100 - 8 * size));
}

// The value's low bits, as many as the low byte of `count` says.
Value keep_low(Dispatcher& d, unsigned size, Value value, Value count) {
  const Value kept = d.bit_and(size, value, d.bit_not(size, d.shl(size, d.constant(~uint64_t{0}), count)));
  return d.select(size, is_beyond(d, size, count), value, kept);
}

void bzhi(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value source = d.read(1);
  const Value count = d.read(2);
  finish_bmi(d, keep_low(d, size, source, count),
             [&] { return d.compare(Condition::kNotEqual, 4, is_beyond(d, size, count), d.constant(0)); });
}

void bextr(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value source = d.read(1);
  const Value control = d.read(2);
  const Value shifted =
      d.emit(Op::kSelect, size, {is_beyond(d, size, control), d.constant(0), d.shr(size, source, control)});
  finish_bmi(d, keep_low(d, size, shifted, d.extract(control, 8, 8)), no_carry);
}

// Gives the parity of a word's bits up to each place, and then keeps every second of its set bits.
class ParityScan {
 public:
  ParityScan(Dispatcher& d, unsigned size, Value bits)
      : d_(d),
        size_(size),
        multiplies_(includes(d.variant().level, abi::FeatureLevel::kCrypto)),
        bits_(multiplies_ ? d.emit(Op::kVectorFromInteger, size, {bits}) : bits) {}

  Value next() {
    if (multiplies_) {
      const Value ones = d_.constant(~uint64_t{0});
      const Value parities =
          d_.emit(Op::kVMulCarryless, 8, {bits_, d_.emit(Op::kVectorConstant, ir::kVectorBytes, {ones, ones})});
      bits_ = d_.emit(Op::kVAndNot, ir::kVectorBytes, {bits_, parities});
      return d_.emit(Op::kExtractLane, size_, {parities});
    }
    Value parities = bits_;
    for (unsigned span = 1; span < 8 * size_; span *= 2)
      parities = d_.bit_xor(size_, parities, d_.shl(size_, parities, d_.constant(span)));
    bits_ = d_.bit_and(size_, bits_, d_.bit_not(size_, parities));
    return parities;
  }

 private:
  Dispatcher& d_;
  unsigned size_;
  bool multiplies_;
  Value bits_;
};

// A bit moves as far as the mask has zeros below it. Step i moves the bits whose distance has bit i set.
Value permute_in_steps(Dispatcher& d, Op op, unsigned size, Value bits, Value mask) {
  const unsigned steps = std::countr_zero(8 * size);
  ParityScan zeros_below(d, size, d.shl(size, d.bit_not(size, mask), d.constant(1)));
  std::array<Value, 6> moves = {};
  for (unsigned i = 0; i < steps; ++i) moves[i] = zeros_below.next();
  if (op == Op::kGather) {
    bits = d.bit_and(size, bits, mask);
    for (unsigned i = 0; i < steps; ++i) {
      const Value moving = d.bit_and(size, bits, moves[i]);
      const Value staying = d.bit_xor(size, bits, moving);
      bits = d.bit_or(size, staying, d.shr(size, moving, d.constant(1U << i)));
    }
    return bits;
  }
  for (unsigned i = steps; i-- > 0;) {
    const Value changes = d.bit_xor(size, bits, d.shl(size, bits, d.constant(1U << i)));
    bits = d.bit_xor(size, bits, d.bit_and(size, changes, moves[i]));
  }
  return d.bit_and(size, bits, mask);
}

template <Op op>
void under_mask(Dispatcher& d) {
  const Value mask = d.read_unsigned(d.operand(2));
  const Value bits = d.read(1);
  with_sve2_or_without(
      d, [&] { d.write(0, d.emit(op, 8, {bits, mask})); },
      [&] { d.write(0, permute_in_steps(d, op, d.operand(0).size, bits, mask)); });
}

void crc32(Dispatcher& d) { d.write(0, d.emit(Op::kCrc32c, d.operand(1).size, {d.read(0), d.read(1)})); }

}  // namespace

void add_bit_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_BT] = bit_test<BitAction::kTest>;
  table[ZYDIS_MNEMONIC_BTS] = bit_test<BitAction::kSet>;
  table[ZYDIS_MNEMONIC_BTR] = bit_test<BitAction::kReset>;
  table[ZYDIS_MNEMONIC_BTC] = bit_test<BitAction::kComplement>;
  table[ZYDIS_MNEMONIC_BSF] = bit_scan<true>;
  table[ZYDIS_MNEMONIC_BSR] = bit_scan<false>;
  table[ZYDIS_MNEMONIC_TZCNT] = count_zeros<true>;
  table[ZYDIS_MNEMONIC_LZCNT] = count_zeros<false>;
  table[ZYDIS_MNEMONIC_POPCNT] = popcnt;
  table[ZYDIS_MNEMONIC_ANDN] = andn;
  table[ZYDIS_MNEMONIC_BLSR] = lowest_set_bit<Op::kAnd, false>;
  table[ZYDIS_MNEMONIC_BLSMSK] = lowest_set_bit<Op::kXor, false>;
  table[ZYDIS_MNEMONIC_BLSI] = lowest_set_bit<Op::kAnd, true>;
  table[ZYDIS_MNEMONIC_BZHI] = bzhi;
  table[ZYDIS_MNEMONIC_BEXTR] = bextr;
  table[ZYDIS_MNEMONIC_PDEP] = under_mask<Op::kDeposit>;
  table[ZYDIS_MNEMONIC_PEXT] = under_mask<Op::kGather>;
  table[ZYDIS_MNEMONIC_CRC32] = crc32;
}

}  // namespace transom::opdispatcher
