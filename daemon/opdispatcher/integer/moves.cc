// Moves, extensions and the stack.
#include "daemon/opdispatcher/integer/integer.h"
#include "loader/abi/guest_processor.h"

namespace transom::opdispatcher {
namespace {

using abi::kRax;
using abi::kRbp;
using abi::kRsp;

Value read_any(Dispatcher& d, const Operand& source) {
  return source.kind == OperandKind::kSegment ? selector_of(d, source.number) : d.read(source);
}

void mov(Dispatcher& d) {
  if (d.operand(0).kind == OperandKind::kOther || d.operand(1).kind == OperandKind::kOther) {
    return d.trap(abi::Trap::kGeneralProtection);  // a control or debug register
  }
  const Value value = read_any(d, d.operand(1));
  if (d.operand(0).kind != OperandKind::kSegment) return d.write(0, value);
  check_selector(d, d.operand(0).number, value);
  finish_loading_segment(d, d.operand(0).number, value);
}

void movzx(Dispatcher& d) { d.write(0, d.read_unsigned(d.operand(1))); }

void movsx(Dispatcher& d) {
  Operand source = d.operand(1);
  source.size = std::min(source.size, d.operand(0).size);
  d.write(0, d.read_signed(source, wide(d.operand(0).size)));
}

void lea(Dispatcher& d) {
  const Operand& source = d.operand(1);
  if (d.operand(0).size == 8 || source.rip_relative || d.instruction().address_size == 2) {
    return d.write(0, d.zero_extend(d.effective_address(source), d.instruction().address_size));
  }
  // In 32 bits throughout, so that the result needs no cutting down.
  Value sum = source.number == frontend::kNoRegister ? d.constant(0) : d.gpr(source.number);
  if (source.index != frontend::kNoRegister)
    sum = d.add(4, sum, d.shl(4, d.gpr(source.index), d.constant(source.scale_log2)));
  d.write(0, d.add(4, sum, d.number_in(source)));
}

Value reversed(Dispatcher& d, unsigned size, Value value) {
  value = d.emit(Op::kReverseBytes, wide(size), {value});
  return size == 2 ? d.extract(value, 16, 16) : value;
}

void movbe(Dispatcher& d) { d.write(0, reversed(d, d.operand(0).size, d.read(1))); }

void bswap(Dispatcher& d) {
  const unsigned size = d.operand(0).size;
  d.write(0, size == 2 ? d.constant(0) : reversed(d, size, d.read(0)));
}

template <unsigned size>
void widen_accumulator(Dispatcher& d) {
  d.set_gpr(kRax, size, d.sign_extend(d.gpr(kRax), size / 2, wide(size)));
}

template <unsigned size>
void spread_sign(Dispatcher& d) {
  const Value value = size == 2 ? d.sign_extend(d.gpr(kRax), 2, 4) : d.gpr(kRax);
  d.set_gpr(abi::kRdx, size, d.sar(wide(size), value, d.constant(8 * wide(size) - 1)));
}

void xlat(Dispatcher& d) {
  const Value entry = d.emit(Op::kAdd, 8, {d.gpr(abi::kRbx), d.zero_extend(d.gpr(kRax), 1)});
  d.set_gpr(kRax, 1, d.load(1, d.linear_address(entry)));
}

void push(Dispatcher& d) { d.push(d.instruction().operand_size, read_any(d, d.operand(0))); }

void pop(Dispatcher& d) {
  const unsigned size = d.instruction().operand_size;
  const Value top = d.gpr(kRsp);
  const Value value = d.load_from_stack(size, top);
  Operand destination = d.operand(0);
  // The destination is taken with rsp already raised.
  if (destination.is_memory() && destination.number == kRsp) destination.value += size;
  if (destination.is_memory()) d.write(destination, value);
  if (destination.kind == OperandKind::kSegment) check_selector(d, destination.number, value);
  d.set_stack_pointer(top, size);
  if (destination.kind == OperandKind::kGpr) d.write(destination, value);
  if (destination.kind == OperandKind::kSegment) finish_loading_segment(d, destination.number, value);
}

void enter(Dispatcher& d) {
  const int64_t size = d.instruction().operand_size;
  const int64_t level = d.operand(1).value & 31;
  const Value top = d.gpr(kRsp);
  const Value old_frame = d.gpr(kRbp);
  const Value frame = d.offset(top, -size);
  d.store_on_stack(size, top, -size, old_frame);
  for (int64_t i = 1; i <= level; ++i) {
    const Value link = i == level ? frame : d.load(size, d.stack_address(old_frame, -size * i));
    d.store_on_stack(size, top, -size * (i + 1), link);
  }
  d.set_gpr(kRbp, size, frame);
  d.drop_from_stack((-size * (level + 1)) - (d.operand(0).value & 0xffff));
}

void leave(Dispatcher& d) {
  const unsigned size = d.instruction().operand_size;
  const Value frame = d.gpr(kRbp);
  const Value saved = d.load_from_stack(size, frame);
  d.set_stack_pointer(frame, size);
  d.set_gpr(kRbp, size, saved);
}

void clzero(Dispatcher& d) {
  const Value line =
      d.bit_and(8, d.linear_address(d.gpr(abi::kRax)), d.constant(-uint64_t{abi::kCacheLineSize}));
  for (int64_t at = 0; at < abi::kCacheLineSize; at += 8) d.store(8, d.offset(line, at), d.constant(0));
}

}  // namespace

void add_move_handlers(HandlerTable& table) {
  table[ZYDIS_MNEMONIC_MOV] = table[ZYDIS_MNEMONIC_MOVNTI] = mov;
  table[ZYDIS_MNEMONIC_MOVZX] = movzx;
  table[ZYDIS_MNEMONIC_MOVSX] = table[ZYDIS_MNEMONIC_MOVSXD] = movsx;
  table[ZYDIS_MNEMONIC_LEA] = lea;
  table[ZYDIS_MNEMONIC_MOVBE] = movbe;
  table[ZYDIS_MNEMONIC_BSWAP] = bswap;
  table[ZYDIS_MNEMONIC_CBW] = widen_accumulator<2>;
  table[ZYDIS_MNEMONIC_CWDE] = widen_accumulator<4>;
  table[ZYDIS_MNEMONIC_CDQE] = widen_accumulator<8>;
  table[ZYDIS_MNEMONIC_CWD] = spread_sign<2>;
  table[ZYDIS_MNEMONIC_CDQ] = spread_sign<4>;
  table[ZYDIS_MNEMONIC_CQO] = spread_sign<8>;
  table[ZYDIS_MNEMONIC_CLZERO] = clzero;
  table[ZYDIS_MNEMONIC_XLAT] = xlat;
  table[ZYDIS_MNEMONIC_PUSH] = push;
  table[ZYDIS_MNEMONIC_POP] = pop;
  table[ZYDIS_MNEMONIC_ENTER] = enter;
  table[ZYDIS_MNEMONIC_LEAVE] = leave;
}

}  // namespace transom::opdispatcher
