// xchg, xadd and the compare-and-exchange instructions.
#include "daemon/opdispatcher/integer/integer.h"

namespace transom::opdispatcher {
namespace {

using abi::kRax;
using abi::kRdx;

// Gives the first operand's old value, and replaces it by replacement(old) if it is in memory.
template <typename Replacement>
Value swap_memory(Dispatcher& d, bool locked, ir::AtomicOp op, Value operand, Replacement replacement) {
  const Operand& destination = d.operand(0);
  if (needs_atomic(d, locked)) return atomic_update(d, op, operand);
  const Value old = d.read(destination);
  if (destination.is_memory()) d.write(destination, replacement(old));
  return old;
}

void xchg(Dispatcher& d) {
  const Value source = d.read(1);
  const Value old = swap_memory(d, true, ir::AtomicOp::kSwap, source, [&](Value) { return source; });
  d.write(1, old);
  if (!d.operand(0).is_memory()) d.write(0, source);
}

void xadd(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  const Value source = d.read(1);
  const auto sum = [&](Value old) { return d.add(wide(size), old, source); };
  const Value old = swap_memory(d, d.instruction().lock, ir::AtomicOp::kAdd, source, sum);
  d.store_flags(ir::kAllFlags, d.emit(Op::kAddFlags, size, {old, source}));
  d.write(1, old);
  if (!d.operand(0).is_memory()) d.write(0, sum(old));
}

Value compare_and_swap(Dispatcher& d, unsigned size, Value address, Value expected, Value replacement) {
  if (is_atomic(d)) return d.emit(Op::kCompareSwap, size, {address, expected, replacement});
  const Value old = d.load(size, address);
  d.store(size, address,
          d.select(wide(size), d.compare(Condition::kEqual, size, expected, old), replacement, old));
  return old;
}

Operand general_register(unsigned number, unsigned size) {
  return {
      .kind = OperandKind::kGpr, .number = static_cast<uint8_t>(number), .size = static_cast<uint16_t>(size)};
}

void cmpxchg(Dispatcher& d) {
  const Operand& destination = d.operand(0);
  const unsigned size = destination.size;
  const Value expected = d.gpr(kRax);
  const Value source = d.read(1);
  const Value old = destination.is_memory()
                        ? compare_and_swap(d, size, d.address_of(destination), expected, source)
                        : d.read(0);
  const Value flags = d.emit(Op::kSubFlags, size, {expected, old});
  d.store_flags(ir::kAllFlags, flags);
  if (size == 4) {
    write_if(d, d.test(Condition::kNotEqual, flags), general_register(kRax, size), old);
  } else {
    d.set_gpr(kRax, size, old);
  }
  if (!destination.is_memory()) write_if(d, d.test(Condition::kEqual, flags), destination, source);
}

Value register_pair(Dispatcher& d, unsigned high, unsigned low) {
  const Value low_half = d.gpr(low);
  return d.insert(low_half, d.gpr(high), 32, 32);
}

void cmpxchg8b(Dispatcher& d) {
  const Value expected = register_pair(d, kRdx, kRax);
  const Value replacement = register_pair(d, abi::kRcx, abi::kRbx);
  const Value old = compare_and_swap(d, 8, d.address_of(d.operand(0)), expected, replacement);
  const Value flags = d.emit(Op::kSubFlags, 8, {expected, old});
  d.store_flags(ir::kZero, flags);
  const Value differs = d.test(Condition::kNotEqual, flags);
  write_if(d, differs, general_register(kRax, 4), old);
  write_if(d, differs, general_register(kRdx, 4), d.extract(old, 32, 32));
}

Value vector_of(Dispatcher& d, unsigned high, unsigned low) {
  return d.emit(Op::kInsertLane, 8, {d.emit(Op::kVectorFromInteger, 8, {d.gpr(low)}), d.gpr(high)}, 1);
}

void cmpxchg16b(Dispatcher& d) {
  const Value address = d.address_of(d.operand(0));
  d.trap_if(d.bit_and(4, address, d.constant(15)), abi::Trap::kGeneralProtection);
  const Value old = d.emit(Op::kCompareSwapVector, 16,
                           {address, vector_of(d, kRdx, kRax), vector_of(d, abi::kRcx, abi::kRbx)});
  const Value low = d.emit(Op::kExtractLane, 8, {old}, 0);
  const Value high = d.emit(Op::kExtractLane, 8, {old}, 1);
  const Value difference =
      d.emit(Op::kOr, 8, {d.bit_xor(8, low, d.gpr(kRax)), d.bit_xor(8, high, d.gpr(kRdx))});
  d.store_flags(ir::kZero, d.emit(Op::kLogicFlags, 8, {difference}));
  d.set_gpr(kRax, 8, low);
  d.set_gpr(kRdx, 8, high);
}

}  // namespace

void add_exchange_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_XCHG] = xchg;
  table[ZYDIS_MNEMONIC_XADD] = xadd;
  table[ZYDIS_MNEMONIC_CMPXCHG] = cmpxchg;
  table[ZYDIS_MNEMONIC_CMPXCHG8B] = cmpxchg8b;
  table[ZYDIS_MNEMONIC_CMPXCHG16B] = cmpxchg16b;
}

}  // namespace transom::opdispatcher
