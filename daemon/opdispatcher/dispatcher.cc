#include "daemon/opdispatcher/dispatcher.h"

#include <utility>

#include "loader/abi/code_template.h"

namespace transom::opdispatcher {

using frontend::kNoRegister;
using frontend::SegmentBase;

namespace {

// For the code of one guest instruction.
void mark_later_parts(std::span<ir::Instruction> code) {
  Op previous = Op::kNop;
  for (ir::Instruction& access : code) {
    if (!has(access.op, ir::kFaults)) continue;
    access.is_later_part =
        access.op == previous && (access.op == Op::kLoadVector || access.op == Op::kStoreVector);
    previous = access.op;
  }
}

}  // namespace

const HandlerTable& handlers() {
  static const HandlerTable table = [] {
    HandlerTable all = {};
    add_integer_handlers(all);
    add_vector_handlers(all);
    add_x87_handlers(all);
    return all;
  }();
  return table;
}

void Dispatcher::begin(const frontend::Instruction& instruction) {
  instruction_ = &instruction;
  address_ = ir::kNoValue;
  begin_guest_instruction(instruction.address);
}

void Dispatcher::dispatch(const frontend::Instruction& instruction,
                          std::span<const frontend::Instruction> following) {
  begin(instruction);
  following_ = following;
  Handler handler = idiom_for(*this);
  if (handler == nullptr)
    handler = instruction.is_string ? string_instruction : handlers()[instruction.mnemonic];
  if (handler == nullptr)
    return trap(instruction.truncated ? abi::Trap::kTruncatedCode : abi::Trap::kInvalidOpcode);
  const size_t first = function().instructions.size();
  handler(*this);
  if (function().is_ordered) mark_later_parts(std::span(function().instructions).subspan(first));
  if (last_write_ != ir::kNoValue) write(0, std::exchange(last_write_, ir::kNoValue));
}

void Dispatcher::begin_join(ir::BlockId block) {
  begin_guest_instruction(instruction_->next());
  begin_block(block);
}

void Dispatcher::set_gpr(unsigned number, unsigned size, Value value) {
  store_context(ir::gpr_slot(number),
                size < 4 ? insert(gpr(number), value, 0, 8 * size) : zero_extend(value, size));
}

std::optional<uint32_t> Dispatcher::known_dword(unsigned number) const {
  const ir::Instruction* source = &(*this)[last_stored(ir::gpr_slot(number))];
  if (source->op == Op::kExtract && source->aux == 0 && source->imm == 32) source = &(*this)[source->args[0]];
  if (source->op != Op::kConstant) return std::nullopt;
  return source->imm;
}

Value Dispatcher::guest_address(uint64_t address) {
  if (!function().is_position_independent) return constant(address);
  if (function().is_template) return emit(Op::kRelocated, 8, {}, 0, address);
  // `adrp` reaches 4 GiB, of which the distance between a unit and its module may take half.
  constexpr uint64_t kReach = uint64_t{1} << 30;
  const uint64_t distance = address - function().address;
  if (distance + kReach < 2 * kReach) return emit(Op::kAddress, 8, {}, 0, address);
  return offset(emit(Op::kAddress, 8, {}, 0, function().address), static_cast<int64_t>(distance));
}

void Dispatcher::set_other_compare_flags(Value ordered) {
  store_flags(ir::kParity | ir::kAdjust, emit(Op::kParityFlags, 4, {ordered, ordered}));
  store_flag(ir::kSign | ir::kOverflow, constant(0));
}

Value Dispatcher::effective_address(const Operand& memory) {
  if (memory.rip_relative) return guest_address(memory.value);
  Value sum = memory.number == kNoRegister ? ir::kNoValue : gpr(memory.number);
  if (memory.index != kNoRegister) {
    Value index = gpr(memory.index);
    if (memory.scale_log2 != 0) index = shl(8, index, constant(memory.scale_log2));
    sum = sum == ir::kNoValue ? index : add(8, sum, index);
  }
  return sum == ir::kNoValue ? constant(memory.value) : offset(sum, memory.value);
}

Value Dispatcher::linear_address(Value effective) {
  effective = zero_extend(effective, instruction_->address_size);
  if (instruction_->segment == SegmentBase::kNone) return effective;
  return add(8, load_context(instruction_->segment == SegmentBase::kFs ? ir::kFsSlot : ir::kGsSlot), effective);
}

Value Dispatcher::address_of(const Operand& memory) {
  if (address_ == ir::kNoValue) address_ = linear_address(effective_address(memory));
  return address_;
}

Value Dispatcher::read(const Operand& source) {
  switch (source.kind) {
    case OperandKind::kMemory: return load(source.size, address_of(source));
    case OperandKind::kImmediate:
      return function().is_template && abi::seems_address(source.value) ? guest_address(source.value)
                                                                        : constant(source.value);
    case OperandKind::kHighByte: return extract(gpr(source.number), 8, 8);
    default: return gpr(source.number);
  }
}

Value Dispatcher::read_unsigned(const Operand& source) {
  return source.kind == OperandKind::kGpr ? zero_extend(read(source), source.size) : read(source);
}

Value Dispatcher::read_signed(const Operand& source, unsigned to_size) {
  if (source.is_immediate() || source.size >= to_size) return read(source);
  if (source.is_memory()) return emit(Op::kLoadSigned, source.size, {address_of(source)}, 0, to_size);
  return sign_extend(read(source), source.size, to_size);
}

void Dispatcher::write(const Operand& destination, Value value) {
  if (destination.is_memory()) {
    store(destination.size, address_of(destination), value);
  } else if (destination.kind == OperandKind::kHighByte) {
    store_context(ir::gpr_slot(destination.number), insert(gpr(destination.number), value, 8, 8));
  } else {
    set_gpr(destination.number, destination.size, value);
  }
}

void Dispatcher::push(unsigned size, Value value, ir::Access access) {
  const Value top = offset(gpr(abi::kRsp), -static_cast<int64_t>(size));
  store(size, top, value, access);
  set_gpr(abi::kRsp, 8, top);
}

}  // namespace transom::opdispatcher
