#include "daemon/opdispatcher/x87/unit.h"

#include <algorithm>
#include <bit>

namespace transom::opdispatcher {
namespace x87 {
namespace {

unsigned piece_size(unsigned remaining) { return std::min(std::bit_floor(remaining), 16U); }

}  // namespace

const Operand* memory_operand_of(const frontend::Instruction& instruction) {
  const auto operands = std::span(instruction.operands).first(instruction.operand_count);
  const auto found = std::ranges::find_if(operands, &Operand::is_memory);
  return found == operands.end() ? nullptr : &*found;
}

Value wait(Dispatcher& d) {
  const Value status = d.load_state(2, kStatus);
  d.trap_if(d.bit_and(4, status, d.constant(abi::kX87ErrorSummary)), abi::Trap::kX87Exception);
  return status;
}

void clear_status_bits(Dispatcher& d, uint16_t bits) {
  d.store_state(2, kStatus, d.bit_and(4, d.load_state(2, kStatus), d.constant(~uint32_t{bits})));
}

void initialize(Dispatcher& d) {
  d.store_state(8, kSummary, d.constant(abi::kX87InitialControl));
  d.store_state(8, kLastInstruction, d.constant(0));
  d.store_state(8, kLastOperand, d.constant(0));
}

void copy_to_guest(Dispatcher& d, Value address, size_t offset, unsigned size) {
  for (unsigned done = 0; done < size; done += piece_size(size - done)) {
    const unsigned piece = piece_size(size - done);
    const Value target = d.offset(address, done);
    if (piece == 16) {
      d.emit(Op::kStoreVector, piece, {target, d.emit(Op::kLoadStateVector, piece, {}, 0, offset + done)});
    } else {
      d.store(piece, target, d.load_state(piece, offset + done));
    }
  }
}

void copy_from_guest(Dispatcher& d, size_t offset, Value address, unsigned size) {
  for (unsigned done = 0; done < size; done += piece_size(size - done)) {
    const unsigned piece = piece_size(size - done);
    const Value source = d.offset(address, done);
    if (piece == 16) {
      d.emit(Op::kStoreStateVector, piece, {d.emit(Op::kLoadVector, piece, {source})}, 0, offset + done);
    } else {
      d.store_state(piece, offset + done, d.load(piece, source));
    }
  }
}

}  // namespace x87

void add_x87_handlers(HandlerTable& table) {
  x87::add_computing_handlers(table);
  x87::add_control_handlers(table);
  x87::add_xsave_handlers(table);
}

}  // namespace transom::opdispatcher
