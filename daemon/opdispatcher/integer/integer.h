// What the integer families share.
#pragma once

#include <algorithm>

#include "daemon/opdispatcher/dispatcher.h"

namespace transom::opdispatcher {

void add_arithmetic_handlers(HandlerTable& table);
void add_bit_handlers(HandlerTable& table);
void add_dropped_handlers(HandlerTable& table);
void add_exchange_handlers(HandlerTable& table);
void add_flag_handlers(HandlerTable& table);
void add_move_handlers(HandlerTable& table);
void add_multiply_handlers(HandlerTable& table);
void add_segment_handlers(HandlerTable& table);
void add_shift_handlers(HandlerTable& table);
void add_system_handlers(HandlerTable& table);
void add_transfer_handlers(HandlerTable& table);

// The size of the IR ops that compute a result of this many bytes.
constexpr unsigned wide(unsigned size) { return std::max(size, 4U); }

// With one thread and no shared memory, a plain load and store are atomic enough.
inline bool needs_atomic(const Dispatcher& d, bool locked) {
  return locked && d.operand(0).is_memory() && d.variant().ordering != abi::Ordering::kSolo;
}

// Whether the instruction's `lock` prefix makes it one atomic operation of the host.
inline bool is_atomic(const Dispatcher& d) { return needs_atomic(d, d.instruction().lock); }

inline Value atomic_update(Dispatcher& d, ir::AtomicOp op, Value operand) {
  const Operand& memory = d.operand(0);
  return d.emit(Op::kAtomic, memory.size, {d.address_of(memory), operand}, 0, static_cast<uint64_t>(op));
}

// The first operand of an instruction that changes it. Under `lock` this makes the change too: applying `op`
// with `operand` must give what the handler passes to write_result.
inline Value read_destination(Dispatcher& d, ir::AtomicOp op, Value operand) {
  return is_atomic(d) ? atomic_update(d, op, operand) : d.read(0);
}

// Writes the first operand, before the handler sets the flags. Memory is written now, since that can fault, but
// a register last, so that its old value is still at hand for the flags.
inline void write_result(Dispatcher& d, Value result) {
  if (!d.operand(0).is_memory()) return d.write_last(result);
  if (!is_atomic(d)) d.write(0, result);
}

// A 32-bit register that is not chosen keeps its high half.
inline void write_if(Dispatcher& d, Value truth, const Operand& destination, Value value) {
  if (destination.size < 4) return d.write(destination, d.select(4, truth, value, d.read(destination)));
  const Value extended = d.zero_extend(value, destination.size);
  d.set_gpr(destination.number, 8, d.select(8, truth, extended, d.gpr(destination.number)));
}

// As popf does, from a word of `size` bytes.
void set_rflags(Dispatcher& d, unsigned size, Value word);

struct FarPointer {
  Value offset;
  Value selector;
};
FarPointer read_far_pointer(Dispatcher& d, const Operand& pointer);
Value selector_of(Dispatcher& d, unsigned segment);
// Faults if the selector may not be loaded.
void check_selector(Dispatcher& d, unsigned segment, Value selector);
// Loads one that has been checked. True if the mode has changed, after which only go_to may follow.
Value load_selector(Dispatcher& d, unsigned segment, Value selector);
void go_to(Dispatcher& d, Value target, Value has_changed_mode);
// Both, for an instruction that is otherwise complete.
void finish_loading_segment(Dispatcher& d, unsigned segment, Value selector);

// For a trap that is reported after its instruction. The state point must not be past that, since a thread may
// be resumed from it with no trap.
inline void note_length(Dispatcher& d) {
  d.store_state(8, Dispatcher::helper_word(0), d.constant(d.instruction().length));
}

inline Value top_bit(Dispatcher& d, Value value, unsigned size) { return d.extract(value, 8 * size - 1, 1); }
inline Value is_zero(Dispatcher& d, Value value, unsigned size) {
  return d.test(Condition::kEqual, d.emit(Op::kLogicFlags, size, {value}));
}
inline void set_logic_flags(Dispatcher& d, unsigned size, Value result) {
  d.store_flags(ir::kAllFlags, d.emit(Op::kLogicFlags, size, {result}));
}
inline void set_parity_and_adjust(Dispatcher& d, Value parity, Value adjust) {
  d.store_flags(ir::kParity | ir::kAdjust, d.emit(Op::kParityFlags, 4, {parity, adjust}));
}

}  // namespace transom::opdispatcher
