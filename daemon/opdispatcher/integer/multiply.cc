// Multiplication and division.
#include "daemon/opdispatcher/integer/integer.h"
#include "daemon/opdispatcher/term.h"
#include "loader/abi/long_arithmetic.h"

namespace transom::opdispatcher {
namespace {

using abi::kRax;
using abi::kRdx;

Value extended(Dispatcher& d, Value value, unsigned size, bool is_signed) {
  return is_signed ? d.sign_extend(value, size) : d.zero_extend(value, size);
}

struct Product {
  Value low;  // for sizes under 8, all of it
  Value high;
};

Product multiply(Dispatcher& d, unsigned size, bool is_signed, Value a, Value b) {
  if (size == 8) return {d.mul(8, a, b), d.emit(is_signed ? Op::kMulHighSigned : Op::kMulHigh, 8, {a, b})};
  const Value whole = d.emit(Op::kMul, 8, {extended(d, a, size, is_signed), extended(d, b, size, is_signed)});
  return {whole, d.extract(whole, 8 * size, 8 * size)};
}

void set_product_flags(Dispatcher& d, unsigned size, bool is_signed, Product product) {
  Value overflows = ir::kNoValue;
  if (!is_signed) {
    overflows = d.compare(Condition::kNotEqual, 8, product.high, d.constant(0));
  } else if (size == 8) {
    overflows = d.compare(Condition::kNotEqual, 8, product.high, d.sar(8, product.low, d.constant(63)));
  } else {
    overflows = d.compare(Condition::kNotEqual, 8, product.low, d.sign_extend(product.low, size));
  }
  d.undefine_flags(ir::kAllFlags);
  d.store_flag(ir::kCarry | ir::kOverflow, overflows);
}

void multiply_accumulator(Dispatcher& d, bool is_signed) {
  const unsigned size = d.operand(0).size;
  const Value b = d.read(0);
  const Product product = multiply(d, size, is_signed, d.gpr(kRax), b);
  set_product_flags(d, size, is_signed, product);
  // The high half first: it is computed from the operand that the low half overwrites.
  if (size > 1) d.set_gpr(kRdx, size, product.high);
  d.set_gpr(kRax, std::max(size, 2U), product.low);
}

void mul(Dispatcher& d) { multiply_accumulator(d, false); }

void imul(Dispatcher& d) {
  const unsigned count = d.instruction().operand_count;
  if (count == 1) return multiply_accumulator(d, true);
  const unsigned size = d.operand(0).size;
  const Value a = d.read(count - 2);
  const Value b = d.read(count - 1);
  write_result(d, d.mul(wide(size), a, b));
  set_product_flags(d, size, true, multiply(d, size, true, a, b));
}

void mulx(Dispatcher& d) {
  const Value b = d.read(2);
  const Product product = multiply(d, d.operand(0).size, false, d.gpr(kRdx), b);
  d.write(1, product.low);
  d.write(0, product.high);
}

void finish_division(Dispatcher& d, unsigned size, Value quotient, Value remainder) {
  d.undefine_flags(ir::kAllFlags);
  if (size == 1) return d.set_gpr(kRax, 2, d.insert(quotient, remainder, 8, 8));
  d.set_gpr(kRdx, size, remainder);
  d.set_gpr(kRax, size, quotient);
}

// For a dividend that fits in 64 bits.
void divide_word(Dispatcher& d, unsigned size, bool is_signed, Value dividend, Value divisor) {
  d.trap_if(is_zero(d, divisor, 8), abi::Trap::kDivideError);
  const Value quotient = d.emit(is_signed ? Op::kDivSigned : Op::kDiv, 8, {dividend, divisor});
  if (size < 8) {
    const Value excess = is_signed ? d.bit_xor(8, quotient, d.sign_extend(quotient, size))
                                   : d.shr(8, quotient, d.constant(uint64_t{8} * size));
    d.trap_if(excess, abi::Trap::kDivideError);
  } else if (is_signed) {
    // Only the least integer divided by -1 leaves all three negative.
    d.trap_if(top_bit(d, d.bit_and(8, d.bit_and(8, dividend, divisor), quotient), 8), abi::Trap::kDivideError);
  }
  finish_division(d, size, quotient, d.sub(wide(size), dividend, d.mul(wide(size), quotient, divisor)));
}

// Whether this block has just made rdx the extension of rax, as compilers do.
bool is_high_half_redundant(const Dispatcher& d, bool is_signed) {
  Value high = d.last_stored(ir::gpr_slot(kRdx));
  if (is_signed) {
    const Value source = d[high].args[0];
    return d[high].op == Op::kSar && d[high].size == 8 && d[d[high].args[1]].op == Op::kConstant &&
           d[d[high].args[1]].imm == 63 && d[source].op == Op::kLoadContext &&
           d[source].aux == ir::gpr_slot(kRax) && d.last_store(ir::gpr_slot(kRax)) < source;
  }
  if (d[high].op == Op::kExtract) high = d[high].args[0];
  return d[high].op == Op::kConstant && d[high].imm == 0;
}

void divide_unsigned_long(Dispatcher& d, Value high, Value low, Value divisor) {
  d.trap_if(d.compare(Condition::kAboveOrEqual, 8, high, divisor), abi::Trap::kDivideError);
  const abi::Division<Term> division = abi::divide_long<Term>({high, low}, divisor);
  const Value quotient = division.quotient.emit(d);
  finish_division(d, 8, quotient, division.remainder.emit(d));
}

// Compilers never divide so, and it is not worth its length in line.
void divide_signed_long(Dispatcher& d, Value high, Value low, Value divisor) {
  d.store_state(8, Dispatcher::helper_word(0), low);
  d.store_state(8, Dispatcher::helper_word(1), high);
  d.store_state(8, Dispatcher::helper_word(2), divisor);
  d.call_helper(abi::Helper::kDivide, 1);
  d.trap_if(d.load_state(8, Dispatcher::helper_word(2)), abi::Trap::kDivideError);
  const Value quotient = d.load_state(8, Dispatcher::helper_word(0));
  finish_division(d, 8, quotient, d.load_state(8, Dispatcher::helper_word(1)));
}

void divide_double_word(Dispatcher& d, bool is_signed, Value divisor) {
  const Value low = d.gpr(kRax);
  if (is_high_half_redundant(d, is_signed)) return divide_word(d, 8, is_signed, low, divisor);
  const Value high = d.gpr(kRdx);
  const ir::BlockId narrow = d.new_block();
  const ir::BlockId full = d.new_block();
  const ir::BlockId done = d.new_block();
  d.branch(is_signed ? d.bit_xor(8, high, d.sar(8, low, d.constant(63))) : high, full, narrow);

  d.begin_block(full);
  is_signed ? divide_signed_long(d, high, low, divisor) : divide_unsigned_long(d, high, low, divisor);
  d.jump(done);

  d.begin_block(narrow);
  divide_word(d, 8, is_signed, low, divisor);
  d.jump(done);
  d.begin_join(done);
}

template <bool is_signed>
void divide(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value divisor = is_signed ? d.read_signed(d.operand(0)) : d.read_unsigned(d.operand(0));
  if (size == 8) return divide_double_word(d, is_signed, divisor);
  Value dividend = d.gpr(kRax);
  if (size > 1) dividend = d.insert(dividend, d.gpr(kRdx), 8 * size, 8 * size);
  divide_word(d, size, is_signed, extended(d, dividend, 2 * size, is_signed), divisor);
}

}  // namespace

void add_multiply_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_MUL] = mul;
  table[ZYDIS_MNEMONIC_IMUL] = imul;
  table[ZYDIS_MNEMONIC_MULX] = mulx;
  table[ZYDIS_MNEMONIC_DIV] = divide<false>;
  table[ZYDIS_MNEMONIC_IDIV] = divide<true>;
}

}  // namespace transom::opdispatcher
